#pragma once

#include <stdbool.h>

#include "lib/error/error.h"

/* Ids are lower-case letters and digits, so each is safe as a file name, a DNS label (up to 63
 * characters) and part of an object key. An array of ID_SIZE holds any. */
#define ID_SIZE 65

/* Writes 20 random characters, the first a letter. */
void id_generate(char out[ID_SIZE]);

bool id_is_valid(const char *id);

/* ERROR_INVALID, naming `field`, unless `id` is valid. Check before an id goes into a path. */
int id_check(const char *id, const char *field, struct error *err);
