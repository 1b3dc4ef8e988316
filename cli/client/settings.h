#pragma once

#include <stdbool.h>

#include "lib/error/error.h"

struct buffer;

#define SETTINGS_TEXT_SIZE 512
#define SETTINGS_DEFAULT_LISTEN "127.0.0.1:7070"

/* Where the API is. */
struct endpoint {
    char url[SETTINGS_TEXT_SIZE]; /* with its scheme, and no slash at the end */
    bool tls;
    char authority[SETTINGS_TEXT_SIZE]; /* as in a Host header */
    char host[SETTINGS_TEXT_SIZE];      /* without brackets */
    char port[8];
    char prefix[SETTINGS_TEXT_SIZE]; /* the path before "/v1", if any */
};

/* Reads "[http[s]://]host[:port][/prefix]". */
int endpoint_parse(const char *url, struct endpoint *out, struct error *err);

bool endpoint_is_loopback(const struct endpoint *endpoint);

/* Appends one of the home's small files, such as `url`. */
int settings_read_home_file(const char *name, struct buffer *out, struct error *err);

/* BERTH_URL, or else the home's file `url`, or else BERTH_LISTEN or its default. */
int settings_endpoint(struct endpoint *out, struct error *err);

/* BERTH_API_KEY, or else BERTH_ADMIN_KEY_FILE or its default. An error says how to get one. */
int settings_key(char out[SETTINGS_TEXT_SIZE], struct error *err);

/* BERTH_PROJECT, or "" for the key's own project. */
int settings_project(char out[SETTINGS_TEXT_SIZE], struct error *err);
