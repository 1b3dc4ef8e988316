#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/arena/arena.h"
#include "lib/error/error.h"

/* The start of a request or response, the same for HTTP/1.1 and HTTP/2. Nothing of the sender's
 * framing survives in it: the gateway writes its own. All of its text is in an arena. */

#define HEAD_NO_LENGTH (-1)

struct field {
    char *name, *value;
    size_t name_length, value_length;
};

struct fields {
    struct field *items;
    size_t count, capacity;
};

struct head {
    char *method, *target, *authority; /* a request's */
    int status;                        /* a response's */
    char *reason;                      /* NULL in HTTP/2 */
    struct fields fields;
    int64_t length; /* its Content-Length */
    bool bodyless;  /* whatever the length says */
    bool websocket; /* it asks for that upgrade, or grants it */
    struct head *next;
};

/* Copies both. ERROR_INVALID for a name that is no token, or a value with a control character. */
int fields_add(struct fields *fields, struct arena *arena, const char *name, size_t name_length,
               const char *value, size_t value_length, struct error *err);
int fields_add_text(struct fields *fields, struct arena *arena, const char *name, const char *value,
                    struct error *err);

bool field_is(const struct field *field, const char *name);

/* The first value of that name, or NULL. */
const char *fields_find(const struct fields *fields, const char *name);

void fields_remove(struct fields *fields, const char *name);

/* Removes what concerns one connection alone, and what may never be a trailer. */
void fields_remove_framing(struct fields *fields);

/* Checks a head as it was received, moves what concerns framing and the host out of its fields,
 * and removes the rest that is for one connection alone. ERROR_INVALID if it is ambiguous. */
int head_settle(struct head *head, struct arena *arena, struct error *err);
