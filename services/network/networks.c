#include "services/network/networks.h"

#include <sys/queue.h>

#include "lib/config/config.h"
#include "lib/fault/fault.h"
#include "lib/keeper/keeper.h"
#include "lib/log/log.h"
#include "lib/record/record.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/id.h"
#include "lib/text/text.h"
#include "services/network/host_filter.h"
#include "services/network/namespace.h"
#include "services/network/warden.h"

#define BUCKET_COUNT 4093

/* A network that has a policy. */
struct guarded {
    LIST_ENTRY(guarded) link;
    char id[ID_SIZE];
    struct warden *warden;
};

/* Calls take turns by the hash of their id, so a network needs no memory to be waited for. */
struct bucket {
    pthread_mutex_t mutex;
    LIST_HEAD(, guarded) guarded;
};

struct networks {
    char namespace_folder[PATH_MAX], record_folder[PATH_MAX];
    struct egress *egress;
    struct bucket buckets[BUCKET_COUNT];
};

/* One network, during a call. */
struct place {
    char namespace[PATH_MAX], socket[PATH_MAX];
    struct warden_paths paths;
    struct bucket *bucket;
};

static int locate(struct networks *networks, const char *id, struct place *out, struct error *err)
{
    if (networks_namespace_path(networks, id, out->namespace, err) < 0 ||
        file_path(out->socket, err, "%s/%s.sock", networks->record_folder, id) < 0)
        return -1;
    out->paths = (struct warden_paths){id, out->namespace, networks->record_folder, out->socket};
    unsigned hash = 0;
    for (; *id; id++)
        hash = (hash * 37 + (unsigned char)*id) % BUCKET_COUNT;
    out->bucket = &networks->buckets[hash];
    return 0;
}

static struct guarded *find_guarded(const struct place *place)
{
    struct guarded *guarded;
    LIST_FOREACH(guarded, &place->bucket->guarded, link)
    {
        if (text_equal(guarded->id, place->paths.id))
            break;
    }
    return guarded;
}

static struct guarded *start_guarding(const struct networks *networks, const struct place *place,
                                      struct error *err)
{
    AUTO(drop_memory) struct guarded *guarded = calloc(1, sizeof(*guarded));
    if (!guarded) {
        (void)error_no_memory(err);
        return NULL;
    }
    if (warden_start(networks->egress, &place->paths, &guarded->warden, err) < 0)
        return NULL;
    TEXT_COPY(guarded->id, place->paths.id);
    LIST_INSERT_HEAD(&place->bucket->guarded, guarded, link);
    return TAKE(guarded);
}

static void stop_guarding(struct guarded *guarded)
{
    if (!guarded)
        return;
    LIST_REMOVE(guarded, link);
    warden_free(guarded->warden);
    free(guarded);
}

int networks_open(struct networks **out, struct error *err)
{
    AUTO(drop_memory) struct networks *networks = calloc(1, sizeof(*networks));
    if (!networks)
        return error_no_memory(err);
    for (size_t i = 0; i < BUCKET_COUNT; i++)
        pthread_mutex_init(&networks->buckets[i].mutex, NULL);
    if (file_path(networks->namespace_folder, err, "%s/netns", config_node_dir()) < 0 ||
        file_path(networks->record_folder, err, "%s/network", config_node_dir()) < 0 ||
        file_make_folders(networks->namespace_folder, 0700, err) < 0 ||
        file_make_folders(networks->record_folder, 0700, err) < 0)
        return -1;
    *out = TAKE(networks);
    return 0;
}

void networks_close(struct networks *networks)
{
    if (!networks)
        return;
    for (size_t i = 0; i < BUCKET_COUNT; i++) {
        while (!LIST_EMPTY(&networks->buckets[i].guarded))
            stop_guarding(LIST_FIRST(&networks->buckets[i].guarded));
    }
    egress_close(networks->egress);
    free(networks);
}

int networks_namespace_path(const struct networks *networks, const char *id, char out[PATH_MAX],
                            struct error *err)
{
    if (id_check(id, "network_id", err) < 0)
        return -1;
    return file_path(out, err, "%s/%s", networks->namespace_folder, id);
}

int networks_list(struct networks *networks, struct arena *arena, char ***out_ids,
                  size_t *out_count, struct error *err)
{
    return record_list(networks->namespace_folder, arena, out_ids, out_count, err);
}

int networks_create(struct networks *networks, const char *id, struct error *err)
{
    struct place place;
    if (locate(networks, id, &place, err) < 0)
        return -1;
    LOCKED(&place.bucket->mutex);
    return namespace_exists(place.namespace) ? 0 : namespace_create(place.namespace, err);
}

int networks_set_policy(struct networks *networks, const Berth__V1__SetNetworkPolicyRequest *policy,
                        struct error *err)
{
    struct place place;
    if (locate(networks, policy->network_id, &place, err) < 0)
        return -1;
    LOCKED(&place.bucket->mutex);
    if (!namespace_exists(place.namespace))
        return error_set(err, ERROR_NOT_FOUND, "there is no network %s", policy->network_id);

    AUTO(arena_free) struct arena arena = {0};
    Berth__V1__NetworkRecord record;
    if (egress_make_record(networks->egress, policy, &arena, &record, err) < 0 ||
        record_save(networks->record_folder, policy->network_id, &record.base, err) < 0)
        return -1;
    struct guarded *guarded = find_guarded(&place);
    if (guarded)
        warden_notify(guarded->warden);
    else
        guarded = start_guarding(networks, &place, err);
    return guarded ? warden_await(guarded->warden, err) : -1;
}

/* The namespace's file goes last, so the network is listed for as long as any of it is left. */
int networks_delete(struct networks *networks, const char *id, struct error *err)
{
    struct place place;
    if (locate(networks, id, &place, err) < 0)
        return -1;
    LOCKED(&place.bucket->mutex);
    stop_guarding(find_guarded(&place));
    if (warden_stop_gateway(&place.paths, err) < 0 ||
        record_remove(networks->record_folder, id, err) < 0 ||
        fault_point("network.unpin", err) < 0)
        return -1;
    return namespace_remove(place.namespace, err);
}

static int for_each(struct networks *networks, const char *folder,
                    int (*visit)(struct networks *, const char *id, struct error *),
                    struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    char **ids;
    size_t count;
    if (record_list(folder, &arena, &ids, &count, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++) {
        if (visit(networks, ids[i], err) < 0)
            return -1;
    }
    return 0;
}

int networks_clean(struct networks *networks, struct error *err)
{
    if (for_each(networks, networks->namespace_folder, networks_delete, err) < 0 ||
        file_remove_tree(networks->record_folder, err) < 0)
        return -1;
    return host_filter_remove(err);
}

static int remove_if_unpinned(struct networks *networks, const char *id, struct error *err)
{
    char path[PATH_MAX];
    if (networks_namespace_path(networks, id, path, err) < 0)
        return -1;
    if (namespace_exists(path))
        return 0;
    log_info("removing network %s, which has no namespace", id);
    return networks_delete(networks, id, err);
}

static int resume_guarding(struct networks *networks, const char *id, struct error *err)
{
    struct place place;
    if (locate(networks, id, &place, err) < 0)
        return -1;
    return find_guarded(&place) || start_guarding(networks, &place, err) ? 0 : -1;
}

static int require_keeper(struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    Berth__V1__Child **gateways;
    size_t count;
    return keeper_list(KEEPER_ROLE_GATEWAY, &arena, &gateways, &count, err);
}

int networks_start(struct networks *networks, struct error *err)
{
    if ((!networks->egress && egress_open(&networks->egress, err) < 0) || require_keeper(err) < 0 ||
        for_each(networks, networks->namespace_folder, remove_if_unpinned, err) < 0 ||
        for_each(networks, networks->record_folder, remove_if_unpinned, err) < 0)
        return -1;
    return for_each(networks, networks->record_folder, resume_guarding, err);
}
