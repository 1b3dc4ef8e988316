#pragma once

#include "services/api/e2b/call.h"

/* "NAME" or "NAME:TAG", as E2B names templates and snapshots. */

#define E2B_DEFAULT_TAG "default"

struct e2b_name {
    const char *name;
    const char *tag;    /* E2B_DEFAULT_TAG if it has none */
    const char *native; /* the name alone for that tag, and otherwise both */
    bool has_tag;
};

/* Case does not count. */
int e2b_name_parse(struct e2b_call *call, const char *text, struct e2b_name *out,
                   struct error *err);

/* Reads a list of tags, each perhaps as "NAME:TAG", and adds them to the list `out`. */
int e2b_name_read_tags(struct e2b_call *call, const json_t *tags, json_t *out, struct error *err);
