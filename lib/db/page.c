#include "lib/db/page.h"

#include <string.h>

#include "lib/text/quantity.h"

#define TOKEN_MAX 512

static int refuse_token(struct error *err)
{
    return error_set(err, ERROR_INVALID, "page_token is not one that this list gave");
}

int db_page_begin(uint32_t size, const char *token, struct db_page *out, struct error *err)
{
    if (size > DB_PAGE_MAX)
        return error_set(err, ERROR_INVALID, "page_size is %u, and may be at most %d", size,
                         DB_PAGE_MAX);
    if (strlen(token) > TOKEN_MAX)
        return refuse_token(err);
    *out = (struct db_page){.after = token, .limit = (size ? (int)size : DB_PAGE_DEFAULT) + 1};
    return 0;
}

int db_page_begin_numbered(uint32_t size, const char *token, struct db_page *out, struct error *err)
{
    uint64_t number = 0;
    if (*token && (quantity_parse_count(token, &number, err) < 0 || number > INT64_MAX))
        return refuse_token(err);
    if (db_page_begin(size, token, out, err) < 0)
        return -1;
    out->after_number = (int64_t)number;
    return 0;
}

char *db_page_end(const struct db_page *page, struct db_rows *rows, int key_column)
{
    if (rows->count < page->limit)
        return "";
    rows->count = page->limit - 1;
    return db_text(rows, rows->count - 1, key_column);
}
