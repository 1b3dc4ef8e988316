#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Host names. Each is normalised once, where it enters, and compared only in that form. */

#define NAME_SIZE 254

/* Writes the name in lower case, without a final dot. Returns false unless it is labels of 1 to 63
 * letters, digits, hyphens and underscores, the last of which is not a number. */
bool name_normalise(const char *text, size_t length, char out[NAME_SIZE]);

/* True if `name` is one or more whole labels followed by `parent`. */
bool name_is_under(const char *name, const char *parent);
