#pragma once

#include "berth/v1/audit_storage.pb-c.h"
#include "berth/v1/vault.pb-c.h"
#include "lib/db/db.h"
#include "lib/json/protojson.h"
#include "lib/text/buffer.h"
#include "services/credential/audit/chain.h"

/* Audit records as rows of the database. Neighbours that differ only in method, path and hash share
 * the row of the last of them, because a row costs PostgreSQL far more than its bytes do. */

/* PostgreSQL tries to compress a row of over 2 KB, which takes longer than starting another. */
#define ROW_EARLIER_BYTES_MAX 1600

/* Gathers rows as two parameters of one statement. Zero is an empty one. */
struct row_writer {
    struct buffer records; /* a JSON array, of each row's own record */
    struct buffer earlier; /* each row's berth.v1.EarlierRecords, in hex, with commas between */

    /* The row that is being filled, if `last` has a sequence. */
    Berth__V1__AuditRecord last;
    uint8_t last_hash[CRYPTO_HASH_SIZE];
    uint8_t before_last[ROW_EARLIER_BYTES_MAX];
    size_t before_last_size;
};

/* Adds the next record of a log, and borrows its strings until row_finish(). */
int row_add(struct row_writer *writer, const Berth__V1__AuditRecord *record,
            const uint8_t hash[CRYPTO_HASH_SIZE], struct error *err);

/* True if all that was added is in the row that is being filled. */
static inline bool row_is_alone(const struct row_writer *writer)
{
    return writer->records.size == 0 && !writer->records.failed;
}

/* Call it once, after at least one record. */
int row_finish(struct row_writer *writer, struct error *err);

/* Suits AUTO. */
void row_writer_free(struct row_writer *writer);

// clang-format off
#define ROW_COLUMNS                                                                                \
    "sequence, " DB_RFC3339("time") ", kind, sandbox_id, actor, action, secret, secret_version,"   \
    " host, port, method, path, detail, rule, omitted, hash, earlier"
// clang-format on

/* What the column `kind` holds. Returns `out`. */
const char *row_kind_name(int kind, char out[PROTOJSON_NAME_SIZE]);

/* The records of a row of ROW_COLUMNS, oldest first, in the arena of `rows`. Returns how many. */
int row_read(const struct db_rows *rows, int row, Berth__V1__AuditRecord **out, struct error *err);
