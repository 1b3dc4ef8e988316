#include <string.h>

#include "lib/sys/clock.h"
#include "lib/text/quantity.h"
#include "services/volume/store/driver.h"

/* A trickle of less than this does not count as progress. */
#define PROGRESS_BYTES (64 * KIB)

int store_request_progress(struct store_request *request, uint64_t moved_bytes, struct error *err)
{
    int64_t now_ms = clock_now_ms();
    if (moved_bytes >= request->moved_bytes + PROGRESS_BYTES) {
        request->moved_bytes = moved_bytes;
        request->deadline_ms = now_ms + request->patience_ms;
    }
    if (now_ms >= request->deadline_ms)
        return error_set(err, ERROR_DEADLINE, "it is too slow: the request timed out");
    return cancel_check(request->cancel, err);
}

int store_request_receive(struct store_request *request, const void *data, size_t size,
                          struct error *err)
{
    if (size > request->limit - request->out->size)
        return error_set(err, ERROR_DATA_LOSS, "it is larger than it should be");
    buffer_append(request->out, data, size);
    return buffer_check(request->out, err);
}

int store_request_found(struct store_request *request, const char *key, uint64_t size,
                        struct error *err)
{
    struct store_object object = {.key = arena_strdup(request->arena, key), .size = size};
    if (!object.key)
        return error_no_memory(err);
    const char *slash = strrchr(object.key, '/');
    object.name = slash ? slash + 1 : object.key;
    buffer_append(request->out, &object, sizeof(object));
    return buffer_check(request->out, err);
}
