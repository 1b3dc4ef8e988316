#include "services/api/e2b/envd/watch.h"

#include "services/api/e2b/envd/entry.h"
#include "services/api/e2b/envd/frames.h"
#include "services/api/e2b/envd/path.h"

#define CHANGE(type) BERTH__V1__FILE_CHANGE__TYPE__TYPE_##type
/* A poll that reaches either leaves the rest for the next. */
#define POLL_PAGES_MAX 128
#define POLL_BYTES_MAX (16 * MIB)

static int read_request(struct envd_call *call, struct message *request,
                        Berth__V1__WatchFilesRequest *out, struct error *err)
{
    berth__v1__watch_files_request__init(out);
    out->sandbox_id = call->access.sandbox_id;
    out->user = call->user;
    out->elevated = true;
    out->recursive = message_flag(request, "recursive");
    out->details = message_flag(request, "includeEntry");
    out->allow_remote = message_flag(request, "allowNetworkMounts");
    const char *path = message_text(request, "path");
    return message_check(request, err) < 0 ? -1
                                           : path_to_native(path, call->arena, &out->path, err);
}

static const char *type_name(Berth__V1__FileChange__Type type)
{
    switch (type) {
    case CHANGE(CREATED):
        return "EVENT_TYPE_CREATE";
    case CHANGE(WRITTEN):
        return "EVENT_TYPE_WRITE";
    case CHANGE(REMOVED):
        return "EVENT_TYPE_REMOVE";
    case CHANGE(MOVED):
        return "EVENT_TYPE_RENAME";
    case CHANGE(ATTRIBUTES):
        return "EVENT_TYPE_CHMOD";
    default:
        return NULL;
    }
}

/* E2B has no event for an overflow, and fails the call. */
static int describe_change(const Berth__V1__FileChange *change, json_t **out, struct error *err)
{
    const char *type = type_name(change->type);
    if (!type)
        return error_set(err, ERROR_DATA_LOSS, "the watcher has overflowed, and missed changes");
    *out = json_pack("{so ss so*}", "name", message_string_of(change->name), "type", type, "entry",
                     change->info ? entry_describe(change->info) : NULL);
    return 0;
}

int watch_open(struct envd_call *call, struct message *request, struct error *err)
{
    Berth__V1__WatchFilesRequest watch;
    if (read_request(call, request, &watch, err) < 0)
        return -1;
    return envd_open(call, ENVD_FILES, "WatchFiles", &watch.base, err);
}

int watch_translate(struct envd_call *call, void *state, const void *reply, struct buffer *out,
                    struct error *err)
{
    const Berth__V1__FileEvent *event = reply;
    bool *started = state;
    if (event->event_case != BERTH__V1__FILE_EVENT__EVENT_CHANGE) {
        if (*started)
            return error_set(err, ERROR_UNAVAILABLE,
                             "the watch was interrupted, and may have missed changes");
        *started = true;
        frame_append(out, FRAME_MESSAGE, "{\"start\":{}}");
        return 1;
    }
    json_t *change;
    if (describe_change(event->change, &change, err) < 0)
        return -1;
    size_t start = frame_begin(out, FRAME_MESSAGE);
    message_append(json_pack("{so}", "filesystem", change), out);
    frame_end(out, start);
    return 1;
}

int watch_create(struct envd_call *call, struct message *request, struct buffer *reply,
                 struct error *err)
{
    Berth__V1__WatchFilesRequest watch;
    Berth__V1__Watcher *watcher;
    if (read_request(call, request, &watch, err) < 0 ||
        envd_ask(call, ENVD_FILES, "CreateWatcher", &watch.base, &watcher, err) < 0)
        return -1;
    message_append(json_pack("{ss}", "watcherId", watcher->id), reply);
    return 0;
}

static int ask_watcher(struct envd_call *call, struct message *request, const char *method,
                       void *out_reply, struct error *err)
{
    Berth__V1__WatcherRef watcher = BERTH__V1__WATCHER_REF__INIT;
    watcher.sandbox_id = call->access.sandbox_id;
    watcher.watcher_id = message_text(request, "watcherId");
    if (message_check(request, err) < 0)
        return -1;
    return envd_ask(call, ENVD_FILES, method, &watcher.base, out_reply, err);
}

int watch_poll(struct envd_call *call, struct message *request, struct buffer *reply,
               struct error *err)
{
    buffer_append_text(reply, "{\"events\":[");
    const char *separator = "";
    bool more = true;
    for (int pages = 0; more && pages < POLL_PAGES_MAX && reply->size < POLL_BYTES_MAX; pages++) {
        Berth__V1__FileChanges *page;
        if (ask_watcher(call, request, "TakeChanges", &page, err) < 0) {
            if (pages > 0 && err->kind == ERROR_EXHAUSTED)
                break; /* the guest has forgotten those that were taken */
            return -1;
        }
        for (size_t i = 0; i < page->n_changes; i++) {
            json_t *change;
            if (describe_change(page->changes[i], &change, err) < 0)
                return -1;
            buffer_append_text(reply, separator);
            message_append(change, reply);
            separator = ",";
        }
        more = page->more;
    }
    buffer_append_text(reply, "]}");
    return 0;
}

int watch_remove(struct envd_call *call, struct message *request, struct buffer *reply,
                 struct error *err)
{
    return ask_watcher(call, request, "DeleteWatcher", NULL, err);
}
