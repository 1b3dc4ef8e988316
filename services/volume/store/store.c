#include "services/volume/store/store.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"
#include "services/volume/store/driver.h"

#define ATTEMPTS_MAX 6
#define FIRST_PAUSE_MS 100
#define WHOLE_KEY_SIZE (STORE_KEY_SIZE + sizeof(((struct store_url *)NULL)->prefix))

struct back_end {
    const struct store_driver *driver;
    void *state;
};

struct store {
    struct store_url url;
    char label[PATH_MAX];
    int64_t timeout_ms;
    /* Those that might work, in the order in which the probe tries them. */
    struct back_end candidates[2];
    size_t candidate_count;
    _Atomic(const struct back_end *) chosen;
};

static int add_candidate(struct store *store, const struct store_driver *driver, struct error *err)
{
    struct back_end *candidate = &store->candidates[store->candidate_count];
    candidate->driver = driver;
    if (driver->open(&store->url, &candidate->state, err) < 0)
        return -1;
    store->candidate_count++;
    return 0;
}

static int add_libs3(struct store *store, struct error *err)
{
    const struct store_url *url = &store->url;
    bool demanded = url->signature == STORE_SIGNATURE_V2;
#if BERTH_LIBS3
    /* libs3 2.0 accepts any certificate, and cannot send a token. */
    if (!url->tls && !*url->session_token)
        return add_candidate(store, &store_libs3_driver, err);
    const char *obstacle = "works only with tls=false and no session token";
#else
    const char *obstacle = "needs libs3, which this build leaves out";
#endif
    return demanded ? error_set(err, ERROR_INVALID, "signature=v2 %s", obstacle) : 0;
}

static int add_candidates(struct store *store, struct error *err)
{
    const struct store_url *url = &store->url;
    if (*url->folder) {
        (void)TEXT_COPY(store->label, url->folder);
        return add_candidate(store, &store_folder_driver, err);
    }
    (void)text_format(store->label, sizeof(store->label), "s3://%s/%s", url->host, url->bucket);
    if (url->signature != STORE_SIGNATURE_V4 && add_libs3(store, err) < 0)
        return -1;
    return url->signature == STORE_SIGNATURE_V2 ? 0 : add_candidate(store, &store_curl_driver, err);
}

int store_open(const struct store_url *url, int64_t timeout_ms, struct store **out,
               struct error *err)
{
    struct store *store = calloc(1, sizeof(*store));
    if (!store)
        return error_no_memory(err);
    store->url = *url;
    store->timeout_ms = timeout_ms;
    if (add_candidates(store, err) < 0) {
        store_close(store);
        return -1;
    }
    *out = store;
    return 0;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    for (size_t i = 0; i < store->candidate_count; i++)
        store->candidates[i].driver->close(store->candidates[i].state);
    explicit_bzero(store, sizeof(*store));
    free(store);
}

static int attempt(const struct store *store, const struct back_end *back_end,
                   struct store_request *request, struct error *err)
{
    if (cancel_check(request->cancel, err) < 0)
        return -1;
    /* Half the time each, so that one connection that hangs does not fail the request. */
    request->patience_ms = store->timeout_ms / 2;
    request->deadline_ms = clock_now_ms() + request->patience_ms;
    request->moved_bytes = 0;
    request->truncated = false;
    if (request->out)
        request->out->size = 0;
    return back_end->driver->attempt(back_end->state, request, err);
}

static int try_candidate(const struct store *store, const struct back_end *candidate,
                         const struct cancel *cancel, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    AUTO(buffer_free) struct buffer page = {0};
    char key[WHOLE_KEY_SIZE];
    (void)text_format(key, sizeof(key), "%sberth-probe/", store->url.prefix);
    struct store_request list = {.verb = STORE_LIST,
                                 .key = key,
                                 .cancel = cancel,
                                 .out = &page,
                                 .after = "",
                                 .arena = &arena};
    if (attempt(store, candidate, &list, err) == 0)
        return 0;
    if (err->kind != ERROR_PRECONDITION)
        return -1;

    struct store_request make = {.verb = STORE_MAKE_ROOT, .key = "", .cancel = cancel};
    int made = attempt(store, candidate, &make, err);
    /* Another node may have made it first. */
    struct error ignored;
    if (made < 0 && attempt(store, candidate, &list, &ignored) < 0)
        return error_wrap(err, "it does not exist, and making it failed");
    if (made == 0)
        log_info("made the object store %s", store->label);
    return 0;
}

static const struct back_end *choose(struct store *store, const struct cancel *cancel,
                                     struct error *err)
{
    const struct back_end *chosen = store->chosen;
    for (size_t i = 0; !chosen && i < store->candidate_count; i++) {
        if (try_candidate(store, &store->candidates[i], cancel, err) == 0) {
            chosen = &store->candidates[i];
            if (!atomic_exchange(&store->chosen, chosen))
                log_info("using the object store %s: %s", store->label, chosen->driver->name);
        } else if (err->kind == ERROR_DEADLINE) {
            break;
        }
    }
    return chosen;
}

static void pause_for(int64_t duration_ms, const struct cancel *cancel)
{
    int64_t until_ms = clock_now_ms() + duration_ms;
    while (clock_now_ms() < until_ms && !cancel_requested(cancel))
        clock_sleep_ms(CANCEL_POLL_MS);
}

/* With no request, it only probes. */
static int persist(struct store *store, struct store_request *request, const struct cancel *cancel,
                   struct error *err)
{
    int64_t deadline_ms = clock_now_ms() + store->timeout_ms;
    for (int attempts = 1;; attempts++) {
        const struct back_end *back_end = choose(store, cancel, err);
        if (back_end && (!request || attempt(store, back_end, request, err) == 0))
            return 0;
        bool may_pass = err->kind == ERROR_UNAVAILABLE || err->kind == ERROR_DEADLINE;
        if (!may_pass || attempts == ATTEMPTS_MAX || clock_now_ms() >= deadline_ms)
            return -1;
        log_debug("trying the object store again: %s", err->message);
        pause_for(FIRST_PAUSE_MS << (attempts - 1), cancel);
    }
}

/* The store's own kinds of refusal would mislead our caller, who did nothing wrong. */
static int explain(const struct store *store, const char *action, const char *key,
                   struct error *err)
{
    switch (err->kind) {
    case ERROR_CANCELLED:
        return -1;
    case ERROR_DATA_LOSS:
        return error_wrap(err, "object %s is damaged", key);
    case ERROR_EXHAUSTED:
        return error_wrap(err, "the object store %s is full", store->label);
    default:
        err->errnum = err->kind == ERROR_DEADLINE ? ETIMEDOUT : 0;
        err->kind = ERROR_UNAVAILABLE;
        return error_wrap(err, "the object store %s failed to %s%s", store->label, action, key);
    }
}

static int run(struct store *store, const char *key, struct store_request request,
               struct error *err)
{
    char whole_key[WHOLE_KEY_SIZE];
    if (!text_format(whole_key, sizeof(whole_key), "%s%s", store->url.prefix, key))
        return error_set(err, ERROR_INTERNAL, "the key is too long");
    request.key = whole_key;
    return persist(store, &request, request.cancel, err);
}

int store_probe(struct store *store, const struct cancel *cancel, struct error *err)
{
    return persist(store, NULL, cancel, err) < 0 ? explain(store, "answer", "", err) : 0;
}

int store_put(struct store *store, const char *key, const void *data, size_t size,
              const struct cancel *cancel, struct error *err)
{
    struct store_request request = {
        .verb = STORE_PUT, .cancel = cancel, .data = data, .size = size};
    return run(store, key, request, err) < 0 ? explain(store, "write ", key, err) : 0;
}

int store_get(struct store *store, const char *key, size_t limit, struct buffer *out,
              const struct cancel *cancel, struct error *err)
{
    struct store_request request = {
        .verb = STORE_GET, .cancel = cancel, .out = out, .limit = limit};
    if (run(store, key, request, err) == 0)
        return 0;
    if (err->kind == ERROR_NOT_FOUND)
        return error_set(err, ERROR_DATA_LOSS, "object %s is missing from %s", key, store->label);
    return explain(store, "read ", key, err);
}

int store_delete(struct store *store, const char *key, const struct cancel *cancel,
                 struct error *err)
{
    struct store_request request = {.verb = STORE_DELETE, .cancel = cancel};
    if (run(store, key, request, err) == 0 || err->kind == ERROR_NOT_FOUND)
        return 0;
    return explain(store, "delete ", key, err);
}

int store_list(struct store *store, const char *folder, struct arena *arena, struct buffer *out,
               const struct cancel *cancel, struct error *err)
{
    AUTO(buffer_free) struct buffer page = {0};
    struct store_request request = {
        .verb = STORE_LIST,
        .key = arena_printf(arena, "%s%s/", store->url.prefix, folder),
        .cancel = cancel,
        .out = &page,
        .after = "",
        .arena = arena,
    };
    if (!request.key)
        return error_no_memory(err);

    do {
        if (persist(store, &request, cancel, err) < 0)
            return explain(store, "list ", folder, err);
        const struct store_object *objects = (const struct store_object *)page.data;
        size_t count = page.size / sizeof(*objects);
        if (request.truncated && (count == 0 || strcmp(objects[count - 1].key, request.after) <= 0))
            return error_set(err, ERROR_UNAVAILABLE, "the object store %s lists %s without end",
                             store->label, folder);
        for (size_t i = 0; i < count; i++) {
            struct store_object object = objects[i];
            request.after = object.key;
            if (text_after(object.key, request.key) != object.name)
                continue;
            object.key += strlen(store->url.prefix);
            buffer_append(out, &object, sizeof(object));
        }
    } while (request.truncated);
    return buffer_check(out, err);
}
