#include "lib/db/rows.h"

#include <stdlib.h>

#include "lib/text/encoding.h"

#define BYTEA_OID 17
#define BYTEA_PREFIX_LENGTH 2 /* \x */

struct db_cell {
    char *data; /* NULL is SQL's NULL; otherwise a NUL follows it */
    size_t size;
};

static struct db_cell copy_cell(const PGresult *result, int row, int column, struct arena *arena)
{
    if (PQgetisnull(result, row, column))
        return (struct db_cell){0};
    const char *text = PQgetvalue(result, row, column);
    size_t length = (size_t)PQgetlength(result, row, column);
    if (PQftype(result, column) != BYTEA_OID)
        return (struct db_cell){arena_copy(arena, text, length), length};

    size_t size = (length - BYTEA_PREFIX_LENGTH) / 2;
    char *data = arena_alloc(arena, size + 1, 1);
    if (data)
        hex_decode(text + BYTEA_PREFIX_LENGTH, data, size);
    return (struct db_cell){data, size};
}

int rows_copy(const PGresult *result, struct arena *arena, struct db_rows *out, struct error *err)
{
    struct db_rows rows = {
        .count = PQntuples(result), .columns = PQnfields(result), .arena = arena};
    rows.cells = arena_alloc(arena, (size_t)rows.count * (size_t)rows.columns, sizeof(*rows.cells));
    struct db_cell *cell = rows.cells;
    for (int row = 0; row < rows.count && !arena->failed; row++) {
        for (int column = 0; column < rows.columns; column++)
            *cell++ = copy_cell(result, row, column, arena);
    }
    if (arena->failed)
        return error_no_memory(err);
    *out = rows;
    return 0;
}

static const struct db_cell *cell_at(const struct db_rows *rows, int row, int column)
{
    return &rows->cells[(size_t)row * (size_t)rows->columns + (size_t)column];
}

bool db_is_null(const struct db_rows *rows, int row, int column)
{
    return !cell_at(rows, row, column)->data;
}

char *db_text(const struct db_rows *rows, int row, int column)
{
    char *text = cell_at(rows, row, column)->data;
    return text ? text : "";
}

int64_t db_int(const struct db_rows *rows, int row, int column)
{
    return strtoll(db_text(rows, row, column), NULL, 10);
}

bool db_bool(const struct db_rows *rows, int row, int column)
{
    return db_text(rows, row, column)[0] == 't';
}

ProtobufCBinaryData db_bytes(const struct db_rows *rows, int row, int column)
{
    const struct db_cell *cell = cell_at(rows, row, column);
    return (ProtobufCBinaryData){.len = cell->size, .data = (uint8_t *)cell->data};
}

void *db_message(const struct db_rows *rows, int row, int column,
                 const ProtobufCMessageDescriptor *type)
{
    const struct db_cell *cell = cell_at(rows, row, column);
    return cell->data ? arena_unpack(rows->arena, type, cell->data, cell->size) : NULL;
}
