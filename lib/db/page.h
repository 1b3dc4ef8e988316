#pragma once

#include <stdint.h>

#include "lib/db/db.h"

#define DB_PAGE_DEFAULT 100
#define DB_PAGE_MAX 1000

/* One page of a list that is ordered by a unique key, which is the page token:
 *
 *   SELECT name, ... WHERE name > $1 ORDER BY name LIMIT $2
 *
 * with DB_TEXT(page.after) and DB_INT(page.limit), then db_page_end(). */
struct db_page {
    const char *after;    /* "" on the first page */
    int64_t after_number; /* from db_page_begin_numbered(); 0 on the first page */
    int limit;            /* one more than the page holds, to learn whether another follows */
};

/* Checks a request's page_size and page_token. Borrows `token`. */
int db_page_begin(uint32_t size, const char *token, struct db_page *out, struct error *err);

/* The same, for a key that is a positive integer. */
int db_page_begin_numbered(uint32_t size, const char *token, struct db_page *out,
                           struct error *err);

/* Cuts `rows->count` to the page, and returns the next page's token, or "" after the last. */
char *db_page_end(const struct db_page *page, struct db_rows *rows, int key_column);
