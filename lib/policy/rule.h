#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/arena/arena.h"
#include "lib/error/error.h"
#include "lib/policy/address.h"

#define RULE_TEXT_MAX 512

enum rule_host {
    RULE_HOST_ANY,   /* "*" */
    RULE_HOST_NAME,  /* "example.com" */
    RULE_HOST_UNDER, /* "*.example.com" */
    RULE_HOST_RANGE, /* "10.1.0.0/16" */
};

enum rule_scheme {
    RULE_SCHEME_ANY,
    RULE_SCHEME_HTTP,
    RULE_SCHEME_HTTPS,
};

/* [passthrough | METHOD[,METHOD]...] [http[s]://]HOST[:PORT[-PORT] | :*][/PATH] */
struct rule {
    const char *text;
    bool passthrough;
    const char *methods; /* as in "GET,HEAD", or NULL for all */
    enum rule_scheme scheme;
    enum rule_host host;
    const char *name;
    struct address_range range;
    uint16_t first_port, last_port; /* both zero if the rule gives none */
    bool port_is_implied;           /* by the scheme */
    /* The two readings of the pattern (see path.h), or NULL for all paths. */
    const char *strict_path, *loose_path;
};

/* What `out` points at is in `arena`. A malformed rule is ERROR_INVALID, naming the fault. */
int rule_parse(const char *text, struct arena *arena, struct rule *out, struct error *err);

/* True if the rule is "*" or covers this normalised name. */
bool rule_covers_name(const struct rule *rule, const char *name);

bool rule_covers_method(const struct rule *rule, const char *method);
