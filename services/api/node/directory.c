#include "services/api/node/directory.h"

#include <search.h>
#include <string.h>

#include "berth/v1/network.pb-c.h"
#include "berth/v1/vm.pb-c.h"
#include "berth/v1/volume.pb-c.h"
#include "lib/config/config.h"
#include "lib/db/db.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/api/api.h"

static const struct {
    const char *name;
    const ProtobufCServiceDescriptor *descriptor;
} services[NODE_SERVICE_COUNT] = {
    [NODE_VM] = {"vm", &berth__v1__vm_service__descriptor},
    [NODE_NETWORK] = {"network", &berth__v1__network_service__descriptor},
    [NODE_VOLUME] = {"volume", &berth__v1__volume_service__descriptor},
};

// clang-format off
#define SELECT_NODES \
    "SELECT id, fingerprint, NOT dead AND silent_at > now(), vm_target, network_target," \
    " volume_target FROM nodes"
enum { ID, FINGERPRINT, ANSWERS, FIRST_TARGET };
// clang-format on

/* A call may be using one at any time, so each is kept until the end, even if its node moves. */
struct link {
    struct rpc_channel *channel;
    struct link *next;
    char target[];
};

struct listing {
    char id[ID_SIZE]; /* first, so that an entry compares as its id */
    bool answers;
    struct link *links[NODE_SERVICE_COUNT];
};

struct directory {
    pthread_mutex_t mutex;
    void *entries; /* a tsearch() tree */
    struct link *links;
    /* That of all the nodes that answer, or empty if they differ or there is none. */
    char common_fingerprint[FINGERPRINT_SIZE];
};

static int compare_ids(const void *a, const void *b)
{
    return strcmp(a, b);
}

static struct listing *find(const struct directory *directory, const char *id)
{
    struct listing **found = tfind(id, &directory->entries, compare_ids);
    return found ? *found : NULL;
}

static struct listing *find_or_add(struct directory *directory, const char *id)
{
    struct listing *entry = find(directory, id);
    if (entry || !(entry = calloc(1, sizeof(*entry))))
        return entry;
    TEXT_COPY(entry->id, id);
    if (tsearch(entry, &directory->entries, compare_ids))
        return entry;
    free(entry);
    return NULL;
}

static int aim(struct directory *directory, struct listing *entry, enum node_service service,
               const char *target, struct error *err)
{
    if (entry->links[service] && text_equal(entry->links[service]->target, target))
        return 0;
    size_t size = strlen(target) + 1;
    AUTO(drop_memory) struct link *link = malloc(sizeof(*link) + size);
    if (!link)
        return error_no_memory(err);
    const char *node_id = text_equal(entry->id, NODE_LOCAL) ? NULL : entry->id;
    if (rpc_channel_new_to(target, services[service].name, node_id, &link->channel, err) < 0)
        return -1;
    memcpy(link->target, target, size);
    link->next = directory->links;
    directory->links = entry->links[service] = TAKE(link);
    return 0;
}

static int add_local(struct directory *directory, struct error *err)
{
    struct listing *entry = find_or_add(directory, NODE_LOCAL);
    if (!entry)
        return error_no_memory(err);
    entry->answers = true;
    for (enum node_service service = 0; service < NODE_SERVICE_COUNT; service++) {
        char target[PATH_MAX];
        if (config_grpc_target(services[service].name, target, err) < 0 ||
            aim(directory, entry, service, target, err) < 0)
            return -1;
    }
    return 0;
}

int directory_new(struct directory **out, struct error *err)
{
    struct directory *directory = calloc(1, sizeof(*directory));
    if (!directory)
        return error_no_memory(err);
    pthread_mutex_init(&directory->mutex, NULL);
    if (add_local(directory, err) < 0) {
        directory_free(directory);
        return -1;
    }
    *out = directory;
    return 0;
}

void directory_free(struct directory *directory)
{
    if (!directory)
        return;
    while (directory->links) {
        struct link *link = directory->links;
        directory->links = link->next;
        rpc_channel_free(link->channel);
        free(link);
    }
    tdestroy(directory->entries, free);
    free(directory);
}

static int learn(struct directory *directory, const struct db_rows *rows, int row,
                 struct error *err)
{
    if (text_equal(db_text(rows, row, ID), NODE_LOCAL))
        return 0;
    LOCKED(&directory->mutex);
    struct listing *entry = find_or_add(directory, db_text(rows, row, ID));
    if (!entry)
        return error_no_memory(err);
    entry->answers = false;
    for (enum node_service service = 0; service < NODE_SERVICE_COUNT; service++) {
        const char *target = db_text(rows, row, FIRST_TARGET + (int)service);
        if (aim(directory, entry, service, target, err) < 0)
            return error_wrap(err, "node \"%s\"", entry->id);
    }
    entry->answers = db_bool(rows, row, ANSWERS);
    return 0;
}

int directory_refresh(const struct api *api, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(api->db, SELECT_NODES, NULL, &arena, &rows, err) < 0)
        return -1;

    const char *common = NULL;
    for (int row = 0; row < rows.count; row++) {
        const char *fingerprint = db_text(&rows, row, FINGERPRINT);
        (void)learn(api->directory, &rows, row, err); /* node_stub() tries again, and tells */
        if (db_bool(&rows, row, ANSWERS))
            common = !common || text_equal(common, fingerprint) ? fingerprint : "";
    }
    LOCKED(&api->directory->mutex);
    TEXT_COPY(api->directory->common_fingerprint, common ? common : "");
    return 0;
}

static struct rpc_channel *recall(struct directory *directory, const char *node_id,
                                  enum node_service service)
{
    LOCKED(&directory->mutex);
    const struct listing *entry = find(directory, node_id);
    return entry && entry->answers ? entry->links[service]->channel : NULL;
}

int node_stub(const struct api *api, const char *node_id, enum node_service service,
              struct rpc_stub *out, struct error *err)
{
    *out =
        (struct rpc_stub){recall(api->directory, node_id, service), services[service].descriptor};
    if (out->channel)
        return 0;

    /* It may have joined, or come back, since the last refresh. */
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(api->db, SELECT_NODES " WHERE id = $1", DB_ARGS(DB_TEXT(node_id)), &arena, &rows,
                 err) < 0 ||
        (rows.count > 0 && learn(api->directory, &rows, 0, err) < 0))
        return -1;
    out->channel = recall(api->directory, node_id, service);
    if (!out->channel)
        return error_set(err, ERROR_UNAVAILABLE, "node \"%s\" is out of reach", node_id);
    return 0;
}

int node_call(const struct api *api, const char *node_id, enum node_service service,
              const char *method, const ProtobufCMessage *request, struct arena *arena,
              void *out_reply, struct error *err)
{
    struct rpc_stub stub;
    if (node_stub(api, node_id, service, &stub, err) < 0)
        return -1;
    return api_call(stub, method, request, arena, out_reply, err);
}

int node_call_long(const struct api *api, const char *node_id, enum node_service service,
                   const char *method, const ProtobufCMessage *request, struct arena *arena,
                   void *out_reply, struct error *err)
{
    struct rpc_stub stub;
    if (node_stub(api, node_id, service, &stub, err) < 0)
        return -1;
    return api_call_long(stub, method, request, arena, out_reply, err);
}

int node_not_found(const char *node_id, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "there is no node \"%.64s\"", node_id);
}

int node_is_dead(const struct api *api, const char *node_id, struct error *err)
{
    return db_execute(api->db, "SELECT FROM nodes WHERE id = $1 AND dead",
                      DB_ARGS(DB_TEXT(node_id)), err);
}

/* `sql` gives one text, in at most one row. */
static int pick(const struct api *api, const char *sql, char *out, size_t size, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(api->db, sql, NULL, &arena, &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return error_set(err, ERROR_UNAVAILABLE, "no node is up; see `berth node ls`");
    text_format(out, size, "%s", db_text(&rows, 0, 0));
    return 0;
}

int directory_pick_node(const struct api *api, char out[ID_SIZE], struct error *err)
{
    return pick(api,
                "SELECT id FROM nodes WHERE NOT dead AND silent_at > now()"
                " ORDER BY trouble <> '', drain IS NOT NULL, random() LIMIT 1",
                out, ID_SIZE, err);
}

static bool recall_fingerprint(struct directory *directory, char out[FINGERPRINT_SIZE])
{
    LOCKED(&directory->mutex);
    text_format(out, FINGERPRINT_SIZE, "%s", directory->common_fingerprint);
    return *out;
}

int directory_pick_fingerprint(const struct api *api, char out[FINGERPRINT_SIZE], struct error *err)
{
    if (recall_fingerprint(api->directory, out))
        return 0;
    return pick(api,
                "SELECT fingerprint FROM nodes"
                " WHERE NOT dead AND silent_at > now() AND fingerprint <> ''"
                " ORDER BY drain IS NOT NULL, trouble <> '', booked_bytes - capacity_bytes LIMIT 1",
                out, FINGERPRINT_SIZE, err);
}
