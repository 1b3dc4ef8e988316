#include "services/credential/rate.h"

#include "lib/sys/cleanup.h"

int rate_take(struct db *db, const char *bucket_id, struct rate rate, uint64_t wanted,
              struct rate_outcome *out, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(
            db, "SELECT granted, wait_ms, refused_before FROM take_tokens($1, $2, $3, $4)",
            DB_ARGS(DB_TEXT(bucket_id), DB_INT(rate.count), DB_INT(rate.period_ms), DB_INT(wanted)),
            &arena, &rows, err) < 0)
        return -1;
    *out = (struct rate_outcome){
        .granted = (uint64_t)db_int(&rows, 0, 0),
        .wait_ms = (uint64_t)db_int(&rows, 0, 1),
        .refused_before = (uint64_t)db_int(&rows, 0, 2),
    };
    return 0;
}

int rate_count_refused(struct db *db, const char *bucket_id, uint64_t count, struct error *err)
{
    int changed = db_execute(db, "UPDATE rate_buckets SET refused = refused + $2 WHERE id = $1",
                             DB_ARGS(DB_TEXT(bucket_id), DB_INT(count)), err);
    return changed < 0 ? -1 : 0;
}

int rate_forget(struct db *db, const char *bucket_id, struct error *err)
{
    int removed = db_execute(
        db, "DELETE FROM rate_buckets WHERE id = $1 OR updated_at < now() - interval '1 day'",
        DB_ARGS(DB_TEXT(bucket_id)), err);
    return removed < 0 ? -1 : 0;
}
