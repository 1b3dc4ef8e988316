#include "services/api/journal/presence.h"

#include <stdlib.h>

#include "lib/db/db.h"
#include "lib/sys/random.h"

struct presence {
    struct db *db;
    int64_t owner;
    struct db *holder; /* a transaction that writes nothing, so it holds back no vacuum */
};

int presence_new(struct db *db, struct presence **out, struct error *err)
{
    struct presence *presence = calloc(1, sizeof(*presence));
    if (!presence)
        return error_no_memory(err);
    presence->db = db;
    random_fill(&presence->owner, sizeof(presence->owner));
    *out = presence;
    return 0;
}

int presence_keep(struct presence *presence, struct error *err)
{
    if (presence->holder && db_execute(presence->holder, "SELECT 1", NULL, err) >= 0)
        return 0;
    db_rollback(&presence->holder);
    if (db_begin(presence->db, &presence->holder, err) < 0)
        return -1;
    /* The timeout frees the work of a replica that is frozen, or whose host has vanished. */
    if (db_execute(presence->holder,
                   "SELECT pg_advisory_xact_lock($1),"
                   " set_config('idle_in_transaction_session_timeout', '60s', true)",
                   DB_ARGS(DB_INT(presence->owner)), err) < 0) {
        db_rollback(&presence->holder);
        return -1;
    }
    return 0;
}

int64_t presence_owner(const struct presence *presence)
{
    return presence->owner;
}

void presence_free(struct presence *presence)
{
    if (presence)
        db_rollback(&presence->holder);
    free(presence);
}
