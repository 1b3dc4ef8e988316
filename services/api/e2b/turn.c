#include "services/api/e2b/turn.h"

#include "lib/db/db.h"
#include "lib/log/log.h"
#include "lib/service/service.h"
#include "lib/sys/clock.h"
#include "services/api/api.h"
#include "services/api/journal/presence.h"

#define WAIT_MS 60000
#define PAUSE_MS 100

/* A turn passes on when its replica dies, or in time if its end could not be written. */
static int try_taking(const struct e2b_turn *turn, struct error *err)
{
    return db_execute(turn->api->db,
                      "INSERT INTO e2b_turns AS held VALUES ($1, $2, $3) ON CONFLICT (sandbox_id)"
                      " DO UPDATE SET ticket = $2, owner = $3, taken_at = now()"
                      " WHERE held.taken_at < now() - interval '10 minutes'"
                      " OR pg_try_advisory_xact_lock_shared(held.owner)",
                      DB_ARGS(DB_TEXT(turn->sandbox_id), DB_TEXT(turn->ticket),
                              DB_INT(presence_owner(turn->api->presence))),
                      err);
}

int e2b_turn_take(struct e2b_turn *turn, const struct api *api, const char *sandbox_id,
                  struct error *err)
{
    *turn = (struct e2b_turn){.api = api, .sandbox_id = sandbox_id};
    id_generate(turn->ticket);
    int64_t deadline = clock_now_ms() + WAIT_MS;
    int taken;
    while ((taken = try_taking(turn, err)) == 0) {
        if (clock_now_ms() > deadline || !service_sleep_until(clock_now_ms() + PAUSE_MS))
            return error_set(err, ERROR_CONFLICT,
                             "another change of the sandbox's network is still running");
    }
    return taken < 0 ? -1 : 0;
}

void e2b_turn_end(struct e2b_turn *turn)
{
    struct error err;
    if (turn->api &&
        db_execute(turn->api->db, "DELETE FROM e2b_turns WHERE sandbox_id = $1 AND ticket = $2",
                   DB_ARGS(DB_TEXT(turn->sandbox_id), DB_TEXT(turn->ticket)), &err) < 0)
        log_warn("end a change of the network of sandbox %s: %s", turn->sandbox_id, err.message);
}
