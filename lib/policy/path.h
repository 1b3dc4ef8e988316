#pragma once

#include <stdbool.h>

#define PATH_TEXT_MAX 16384

/* A request's path, without its query, as servers might read it. They disagree, so a rule that
 * allows must match the strict reading, and a rule that denies may match either. */
struct path {
    /* Escapes decoded once, but for those of '/', '%' and NUL. */
    char strict[PATH_TEXT_MAX];
    /* Decoded again and again, in lower case, with '\' as '/', no ";parameter" and no "//". */
    char loose[PATH_TEXT_MAX];
    /* It has a dot segment, a NUL, a '#' or a broken escape in some reading, or is too long. */
    bool ambiguous;
};

/* `target` is a path with an optional query. */
void path_read(const char *target, struct path *out);

/* Matches a reading against the same reading of a pattern, in which '*' is any run of bytes. */
bool path_matches(const char *pattern, const char *reading);
