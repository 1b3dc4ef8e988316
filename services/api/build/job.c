#include "services/api/build/job.h"

#include <string.h>

#include "lib/db/db.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/api/api.h"

#define LOG_MAX_BYTES (16 * MIB)
/* What a row costs besides its data, so that a trickle cannot make millions of them. */
#define LOG_ROW_BYTES 64

static void append(const struct job *job, const void *data, size_t size)
{
    struct error err;
    if (db_execute(job->operation->api->db,
                   "INSERT INTO build_logs (build_id, data) VALUES ($1, $2)",
                   DB_ARGS(DB_TEXT(job->operation->id), DB_BYTES(data, size)), &err) < 0)
        log_warn("the log of build %s: %s", job->operation->id, err.message);
}

void job_log(struct job *job, const void *data, size_t size)
{
    if (size == 0 || job->logged_bytes >= LOG_MAX_BYTES)
        return;
    append(job, data, size);
    job->logged_bytes += size + LOG_ROW_BYTES;
    if (job->logged_bytes >= LOG_MAX_BYTES)
        job_say(job, "\nThe log has reached 16 MiB; the rest of the steps' output is left out");
}

void job_say(struct job *job, const char *line)
{
    char text[ERROR_MESSAGE_MAX + 1];
    text_format(text, sizeof(text), "%s\n", line);
    append(job, text, strlen(text));
}

int job_check(const struct job *job, struct error *err)
{
    if (clock_now_ms() > job->deadline_ms)
        return error_set(err, ERROR_DEADLINE, "the build has run out of time");
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    int count =
        db_query(job->operation->api->db,
                 "SELECT stop_code, stop_cause FROM builds WHERE id = $1 AND stop_code <> 0",
                 DB_ARGS(DB_TEXT(job->operation->id)), &arena, &rows, err);
    if (count <= 0)
        return count;
    return error_set(err, error_kind_from_code((int)db_int(&rows, 0, 0)), "%s",
                     db_text(&rows, 0, 1));
}
