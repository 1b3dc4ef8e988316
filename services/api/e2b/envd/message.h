#pragma once

#include <jansson.h>
#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/text/buffer.h"

/* A request in proto3's JSON. Its fields are named by paths such as "pty.size.rows", in camel case,
 * and are found under their snake-case names too. One that is absent or null has its default. So
 * has one of the wrong type, which message_check() then reports. */
struct message {
    json_t *root;
    bool failed;
    struct error failure;
};

/* Fills a zeroed message. */
int message_parse(struct message *message, const char *text, size_t size, struct error *err);

/* Suits AUTO. */
void message_free(struct message *message);

int message_check(const struct message *message, struct error *err);

/* A value of any type, or NULL. */
json_t *message_find(struct message *message, const char *path);

/* An object or an array whose values are all strings, or NULL. */
json_t *message_texts(struct message *message, const char *path, json_type type);

char *message_text(struct message *message, const char *path);
uint32_t message_count(struct message *message, const char *path);
bool message_flag(struct message *message, const char *path);

/* Appends what a field of bytes holds. */
void message_bytes(struct message *message, const char *path, struct buffer *out);

/* For replies: a new string, with '?' for each byte that text cannot hold; or NULL. */
json_t *message_string_of(ProtobufCBinaryData bytes);

/* Appends a value, and takes its reference. NULL counts as a failed allocation of `out`. */
void message_append(json_t *value, struct buffer *out);
