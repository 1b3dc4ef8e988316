#pragma once

#include <stddef.h>

#include "lib/policy/address.h"

#define BOOK_ENTRIES_MAX 4096

/* Which addresses the gateway gave its guest for which names: all that tells what a connection to a
 * raw port is for. Clients keep addresses past their TTL, so an entry lasts until newer ones crowd
 * it out. */
struct book;

/* Returns NULL for want of memory. */
struct book *book_new(void);
void book_free(struct book *book);

void book_add(struct book *book, const char *name, const struct address *address);

/* The next name that was given this address, or NULL. `*cursor` starts at zero. */
const char *book_next(const struct book *book, const struct address *address, size_t *cursor);
