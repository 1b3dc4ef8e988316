#include "services/credential/keys/bundle_cache.h"

#include <string.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/id.h"
#include "lib/text/text.h"
#include "services/credential/slot.h"

#define SLOTS 256

struct entry {
    char project_id[ID_SIZE];
    char *bundle;
    int64_t expires_ms;
};

struct bundle_cache {
    pthread_mutex_t mutex;
    struct entry entries[SLOTS];
};

int bundle_cache_new(struct bundle_cache **out, struct error *err)
{
    struct bundle_cache *cache = calloc(1, sizeof(*cache));
    if (!cache)
        return error_no_memory(err);
    pthread_mutex_init(&cache->mutex, NULL);
    *out = cache;
    return 0;
}

void bundle_cache_free(struct bundle_cache *cache)
{
    if (!cache)
        return;
    for (size_t i = 0; i < SLOTS; i++)
        free(cache->entries[i].bundle);
    pthread_mutex_destroy(&cache->mutex);
    free(cache);
}

char *bundle_cache_get(struct bundle_cache *cache, const char *project_id, struct arena *arena)
{
    LOCKED(&cache->mutex);
    const struct entry *entry = &cache->entries[slot_of(project_id, SLOTS)];
    if (!entry->bundle || !text_equal(entry->project_id, project_id) ||
        clock_now_ms() >= entry->expires_ms)
        return NULL;
    return arena_strdup(arena, entry->bundle);
}

void bundle_cache_put(struct bundle_cache *cache, const char *project_id, const char *bundle,
                      int64_t read_at_ms)
{
    LOCKED(&cache->mutex);
    struct entry *entry = &cache->entries[slot_of(project_id, SLOTS)];
    free(entry->bundle);
    TEXT_COPY(entry->project_id, project_id);
    entry->bundle = strdup(bundle);
    entry->expires_ms = read_at_ms + BUNDLE_CACHE_MS;
}
