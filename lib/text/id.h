#pragma once

#include <stdbool.h>

#include "lib/error/error.h"

struct buffer;

/* Ids are lower-case letters and digits, so each is safe as a file name, a DNS label (up to 63
 * characters) and part of an object key. An array of ID_SIZE holds any. */
#define ID_SIZE 65

/* Writes 20 random characters, the first a letter. */
void id_generate(char out[ID_SIZE]);

bool id_is_valid(const char *id);

/* ERROR_INVALID, naming `field`, unless `id` is valid. Check before an id goes into a path. */
int id_check(const char *id, const char *field, struct error *err);

/* A list of ids with spaces between them, as string_to_array() takes it in PostgreSQL. The text of
 * an empty list is "". */
void id_list_add(struct buffer *list, const char *id);
const char *id_list_text(const struct buffer *list);
