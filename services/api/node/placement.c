#include "services/api/node/placement.h"

#include "lib/config/config.h"
#include "lib/db/db.h"
#include "lib/sys/cleanup.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/api/api.h"

/* Guests share their base's pages and seldom touch all of their own. */
#define DEFAULT_OVERCOMMIT "3"
#define OVERCOMMIT_MIN 0.1
#define OVERCOMMIT_MAX 100
/* A guest with far more vCPUs than its host has CPUs spends its time waiting for itself. It is in
 * place_machine() too. */
#define VCPUS_PER_CPU 2

struct placement {
    double overcommit;
};

int placement_new(struct placement **out, struct error *err)
{
    const char *text = config_text("BERTH_OVERCOMMIT", DEFAULT_OVERCOMMIT);
    char *end;
    double overcommit = strtod(text, &end);
    if (*end || !(overcommit >= OVERCOMMIT_MIN && overcommit <= OVERCOMMIT_MAX))
        return error_set(err, ERROR_INVALID,
                         "BERTH_OVERCOMMIT must be a number from 0.1 to 100, not \"%.64s\"", text);
    *out = malloc(sizeof(**out));
    if (!*out)
        return error_no_memory(err);
    (*out)->overcommit = overcommit;
    return 0;
}

void placement_free(struct placement *placement)
{
    free(placement);
}

uint64_t placement_capacity(const struct placement *placement, uint64_t memory_bytes,
                            uint64_t configured_bytes)
{
    return configured_bytes ? configured_bytes
                            : (uint64_t)((double)memory_bytes * placement->overcommit);
}

static int explain_refusal(const struct api *api, const Berth__V1__Shape *shape, struct error *err)
{
    enum {
        COUNT,
        CPUS,
        MEMORY_BYTES,
        CAPACITY_BYTES,
        IS_DRAINING
    };
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(api->db,
                 "SELECT count(*), max(cpus), max(memory_bytes), max(capacity_bytes),"
                 " EXISTS (SELECT FROM nodes WHERE drain IS NOT NULL) FROM open_nodes",
                 NULL, &arena, &rows, err) < 0)
        return -1;
    int64_t count = db_int(&rows, 0, COUNT), cpus = db_int(&rows, 0, CPUS);
    if (count == 0)
        return error_set(err, ERROR_UNAVAILABLE, "%s; see `berth node ls`",
                         db_bool(&rows, 0, IS_DRAINING) ? "every node that is up is being drained"
                                                        : "no node is up");

    const char *who = count == 1 ? "the node has" : "the nodes have";
    const char *which = count == 1 ? "it" : "the largest";
    if (shape->cpus > cpus * VCPUS_PER_CPU)
        return error_set(err, ERROR_UNAVAILABLE,
                         "%s no room for a sandbox with %u vCPUs: %s has %d CPUs, and one sandbox "
                         "may have twice as many",
                         who, shape->cpus, which, (int)cpus);
    char wanted[QUANTITY_TEXT_SIZE], memory[QUANTITY_TEXT_SIZE], capacity[QUANTITY_TEXT_SIZE];
    return error_set(err, ERROR_UNAVAILABLE,
                     "%s no room for a sandbox with %s of memory: %s has %s, and its sandboxes may "
                     "have %s in all",
                     who, quantity_format_bytes(shape->memory_bytes, wanted), which,
                     quantity_format_bytes((uint64_t)db_int(&rows, 0, MEMORY_BYTES), memory),
                     quantity_format_bytes((uint64_t)db_int(&rows, 0, CAPACITY_BYTES), capacity));
}

int placement_reserve(const struct operation *operation, const struct machine_plan *plan,
                      const char *avoided, struct machine *out, struct error *err)
{
    *out = (struct machine){0};
    node_id_generate(out->id);
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(operation->api->db,
                 "SELECT * FROM place_machine($1, own_operation($2, $12), $3, $4, $5, $6, $7,"
                 " $8, $9, $10, string_to_array($11, ' '))",
                 DB_ARGS(DB_TEXT(out->id), DB_TEXT(operation->id), DB_TEXT(plan->sandbox_id),
                         DB_TEXT(plan->snapshot_id), DB_BOOL(plan->boot),
                         DB_BOOL(plan->assignment.network), DB_INT(plan->shape.cpus),
                         DB_INT(plan->shape.memory_bytes), DB_TEXT(plan->node_id),
                         DB_TEXT(plan->fingerprint), DB_TEXT(avoided),
                         DB_INT(operation_owner(operation))),
                 &arena, &rows, err) < 0)
        return err->kind == ERROR_PRECONDITION
                   ? error_set(err, ERROR_NOT_FOUND, "the checkpoint was deleted meanwhile")
                   : -1;
    if (db_is_null(&rows, 0, 0))
        return explain_refusal(operation->api, &plan->shape, err);
    TEXT_COPY(out->node_id, db_text(&rows, 0, 0));
    out->voucher = (uint64_t)db_int(&rows, 0, 1);
    return 0;
}
