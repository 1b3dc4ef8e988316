#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "lib/error/error.h"

struct invocation;

#define VERB_FLAG_GROUPS 4
#define VERB_ANY_NUMBER 1000000

/* Exit statuses, besides 0 and 1. */
#define EXIT_USAGE 2
#define EXIT_BERTH_FAILED 125 /* from a verb that otherwise passes on a command's status */

struct flag {
    const char *name;  /* without its dashes */
    const char *value; /* what --help calls its value, or NULL if it takes none */
    const char *help;
    const char *field; /* optional: the request's field that invocation_fill() sets from it */
    char letter;       /* optional */
};

/* One command of `berth`, or a group of them. Parsing and --help both come from this. */
struct verb {
    const char *name;
    const char *alias;     /* optional */
    const char *arguments; /* for --help, such as "ID [PROCESS]" */
    const char *summary;   /* one line, with no full stop */
    const char *details;   /* optional: whole lines for --help, with examples */
    const struct flag *flags[VERB_FLAG_GROUPS]; /* each ends with {0} */
    size_t least_arguments;
    size_t most_arguments;
    bool shows;        /* takes --json */
    bool runs_command; /* takes a command after its arguments, and fails with status 125 */
    /* Returns the exit status, or -1, for main() to report. Optional with `subverbs`. */
    int (*run)(struct invocation *call, struct error *err);
    const struct verb *const *subverbs; /* optional; ends with NULL */
};

/* Returns the verb with this name or alias from a list that ends with NULL, or else NULL. */
const struct verb *verb_find(const struct verb *const *verbs, const char *name);

/* The verb that `name` is most likely a slip for, or NULL. */
const struct verb *verb_suggest(const struct verb *const *verbs, const char *name);

/* Visits the verb's own flags, and --json if it takes that. */
void verb_each_flag(const struct verb *verb, void (*visit)(const struct flag *));

/* Visits the verb and all below it, each with its path, such as "berth key rm". */
void verb_walk(const struct verb *verb, const char *path,
               void (*visit)(const struct verb *, const char *path));

/* Prints --help on standard output. `path` is how the verb is called, such as "berth key rm". */
void verb_print_help(const struct verb *verb, const char *path);
