#pragma once

#include <stddef.h>

#include "lib/error/error.h"

/* Undoes gzip as its bytes arrive. Damage is ERROR_INVALID. */
struct gunzip;

typedef int (*gunzip_sink)(void *context, const void *data, size_t size, struct error *err);

int gunzip_new(gunzip_sink sink, void *context, struct gunzip **out, struct error *err);

int gunzip_read(struct gunzip *gunzip, const void *data, size_t size, struct error *err);

/* Fails unless the bytes so far end with a checksum that holds. */
int gunzip_check_end(const struct gunzip *gunzip, struct error *err);

/* Accepts NULL. */
void gunzip_free(struct gunzip *gunzip);
