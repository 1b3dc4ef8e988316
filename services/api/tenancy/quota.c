#include "services/api/tenancy/quota.h"

#include <string.h>

#include "berth/v1/token.pb-c.h"
#include "lib/json/protojson.h"
#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/buffer.h"
#include "lib/text/quantity.h"
#include "lib/text/rate.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/tenancy/auth.h"

#define BYTES_MAX (UINT64_C(1) << 60)
#define UNLIMITED_SLOTS 1024
#define UNLIMITED_FOR_MS 1000

/* Projects that lately had no call rate, so that their calls cost no query. */
static struct {
    pthread_mutex_t mutex;
    int64_t changed_ms;
    struct unlimited_slot {
        char project_id[ID_SIZE];
        int64_t asked_ms;
    } slots[UNLIMITED_SLOTS];
} unlimited = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static int encode_rate(json_t *stored, const char *kind, const char *text, struct error *err)
{
    char field[PROTOJSON_NAME_SIZE], count[PROTOJSON_NAME_SIZE], period[PROTOJSON_NAME_SIZE];
    text_format(field, sizeof(field), "%s_rate", kind);
    text_format(count, sizeof(count), "%s_count", kind);
    text_format(period, sizeof(period), "%s_period_ms", kind);
    if (!*text) {
        (void)json_object_del(stored, field);
        return 0;
    }
    struct rate rate;
    if (rate_parse(text, &rate, err) < 0)
        return error_wrap(err, "quota.%s", field);
    if (json_object_set_new(stored, count, json_integer((json_int_t)rate.count)) < 0 ||
        json_object_set_new(stored, period, json_integer((json_int_t)rate.period_ms)) < 0)
        return error_no_memory(err);
    return 0;
}

int quota_encode(const Berth__V1__Quota *quota, struct arena *arena, const char **out,
                 struct error *err)
{
    *out = NULL;
    if (!quota)
        return 0;
    const uint64_t sizes[] = {quota->memory_bytes, quota->storage_bytes};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        if (sizes[i] > BYTES_MAX || sizes[i] % MIB != 0)
            return error_set(err, ERROR_INVALID,
                             "quota.%s_bytes must be whole MiB, such as 512M, and at most 1048576T",
                             i == 0 ? "memory" : "storage");
    }
    json_auto_t *stored = protojson_encode(&quota->base);
    AUTO(buffer_free) struct buffer text = {0};
    if (encode_rate(stored, "call", quota->call_rate, err) < 0 ||
        encode_rate(stored, "create", quota->create_rate, err) < 0 ||
        protojson_write_value(stored, &text, err) < 0)
        return -1;
    *out = arena_strdup(arena, text.data);
    return *out ? 0 : error_no_memory(err);
}

Berth__V1__Quota *quota_read(const struct db_rows *rows, int row, int column)
{
    struct error unreadable;
    json_auto_t *stored = json_loads(db_text(rows, row, column), 0, NULL);
    Berth__V1__Quota *quota =
        stored ? arena_message(rows->arena, &berth__v1__quota__descriptor) : NULL;
    if (!quota || protojson_decode(stored, PROTOJSON_SKIP_UNKNOWN, &quota->base, rows->arena,
                                   &unreadable) < 0)
        return NULL;
    return quota;
}

int quota_usage(struct rpc_call *call, const char *tenant_id, Berth__V1__Usage **out,
                struct error *err)
{
    const struct api *api = rpc_call_context(call);
    struct db_rows rows;
    Berth__V1__Usage *usage = arena_message(rpc_call_arena(call), &berth__v1__usage__descriptor);
    if (!usage)
        return error_no_memory(err);
    if (db_query(api->db,
                 "SELECT usage_of($1, 'sandboxes'), usage_of($1, 'running'), usage_of($1, 'cpus'),"
                 " usage_of($1, 'memory_bytes'), usage_of($1, 'storage_bytes')",
                 DB_ARGS(DB_TEXT(tenant_id)), rpc_call_arena(call), &rows, err) < 0)
        return -1;
    usage->sandboxes = (uint32_t)db_int(&rows, 0, 0);
    usage->running = (uint32_t)db_int(&rows, 0, 1);
    usage->cpus = (uint32_t)db_int(&rows, 0, 2);
    usage->memory_bytes = (uint64_t)db_int(&rows, 0, 3);
    usage->storage_bytes = (uint64_t)db_int(&rows, 0, 4);
    *out = usage;
    return 0;
}

static struct unlimited_slot *slot_of(const char *project_id)
{
    size_t hash = 0;
    for (; *project_id; project_id++)
        hash = hash * 31 + (unsigned char)*project_id;
    return &unlimited.slots[hash % UNLIMITED_SLOTS];
}

static bool is_unlimited(const char *project_id, int64_t now_ms)
{
    LOCKED(&unlimited.mutex);
    const struct unlimited_slot *slot = slot_of(project_id);
    return text_equal(slot->project_id, project_id) && slot->asked_ms > unlimited.changed_ms &&
           now_ms - slot->asked_ms < UNLIMITED_FOR_MS;
}

static void note_unlimited(const char *project_id, int64_t asked_ms)
{
    LOCKED(&unlimited.mutex);
    struct unlimited_slot *slot = slot_of(project_id);
    TEXT_COPY(slot->project_id, project_id);
    slot->asked_ms = asked_ms;
}

void quota_changed(void)
{
    LOCKED(&unlimited.mutex);
    unlimited.changed_ms = clock_now_ms();
}

/* No rate may stand in the way of lifting it, of running the nodes, or of letting a sandbox or
 * a volume go, or hide an operation that has begun. Nor may the visitors of a sandbox's port use up
 * its owner's, or a leaked token the calls that would revoke it. */
static bool is_exempt(const struct rpc_call *call)
{
    const char *method = rpc_call_method(call)->name;
    if (text_equal(method, "DeleteSandbox") || text_equal(method, "DeleteVolume") ||
        text_equal(method, "GetOperation") ||
        rpc_call_service(call) == &berth__v1__token_service__descriptor ||
        (*auth_principal(call)->only_id && text_equal(method, "Connect")))
        return true;
    return auth_principal(call)->role >= BERTH__V1__KEY__ROLE__ROLE_ADMIN &&
           (rpc_call_service(call) == &berth__v1__tenancy_service__descriptor ||
            strstr(method, "Node"));
}

int quota_admit_call(struct rpc_call *call, struct error *err)
{
    const struct api *api = rpc_call_context(call);
    const char *project_id = auth_principal(call)->project_id;
    int64_t now_ms = clock_now_ms();
    if (is_unlimited(project_id, now_ms) || is_exempt(call))
        return 0;

    struct db_rows rows;
    if (db_query(api->db, "SELECT take_rate($1, 'call')", DB_ARGS(DB_TEXT(project_id)),
                 rpc_call_arena(call), &rows, err) < 0)
        return -1;
    if (db_is_null(&rows, 0, 0))
        note_unlimited(project_id, now_ms);
    const char *refusal = db_text(&rows, 0, 0);
    return *refusal ? error_set(err, ERROR_EXHAUSTED, "%s", refusal) : 0;
}
