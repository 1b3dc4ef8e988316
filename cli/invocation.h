#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

#include "cli/verb.h"
#include "lib/arena/arena.h"
#include "lib/error/error.h"

struct api;

struct given_flag {
    const struct flag *flag;
    char *value; /* "" for a flag that takes none */
};

/* A verb with its parsed command line. Strings are borrowed from argv. */
struct invocation {
    const struct verb *verb;
    char **arguments; /* ends with NULL */
    size_t argument_count;
    char **command; /* for a verb that runs one */
    size_t command_count;
    struct given_flag *flags; /* in the order given */
    size_t flag_count;
    bool json;
    bool help; /* then the rest is not checked */
    struct arena arena;
    struct api *api; /* see invocation_api() */
};

/* Parses what follows `argv[0]`, the verb's name, into a zeroed `call`. Flags may stand before or
 * after arguments; a command starts after "--" or at the first word past the arguments. */
int invocation_parse(struct invocation *call, const struct verb *verb, int argc, char **argv,
                     struct error *err);

/* The last value given for the flag ("" if it takes none), or NULL. */
char *invocation_flag(const struct invocation *call, const char *name);

/* Sets the `field` of each flag of `group` that was given, as protojson_set_field() does, but a
 * duration that is a bare number is always seconds. */
int invocation_fill(struct invocation *call, const struct flag *group, ProtobufCMessage *request,
                    struct error *err);

/* The client for the API that the settings name, which `call` owns; or NULL. */
struct api *invocation_api(struct invocation *call, struct error *err);

/* Suits AUTO. */
void invocation_free(struct invocation *call);
