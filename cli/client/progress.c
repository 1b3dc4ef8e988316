#include "cli/client/progress.h"

#include "berth/v1/api.pb-c.h"
#include "cli/output.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"

#define FIRST_LOOK_MS 500
#define LOOK_EVERY_MS 1000
#define LOOK_TIMEOUT_MS 5000

static bool has_operation(const struct api_request *request)
{
    static const char *const prefix = "POST /sandboxes/{sandbox_id}:";
    bool changes_sandbox =
        text_equal(request->route, "POST /sandboxes") || text_after(request->route, prefix);
    /* Only one that does not wait for its operation has headers of its own. */
    return changes_sandbox && !request->headers;
}

struct progress progress_begin(const struct api_request *request)
{
    return (struct progress){
        .due_ms = has_operation(request) ? clock_now_ms() + FIRST_LOOK_MS : CLOCK_NEVER,
        .request = request,
    };
}

static json_t *look(struct progress *progress, int cancel_fd, struct error *err)
{
    if (!progress->api && api_open(&progress->api, err) < 0)
        return NULL;
    *api_limits(progress->api) =
        (struct api_limits){.timeout_ms = LOOK_TIMEOUT_MS, .cancel_fd = cancel_fd};

    Berth__V1__OperationRef ref = BERTH__V1__OPERATION_REF__INIT;
    ref.operation_id = "by-key";
    const struct api_request request = {
        .route = "GET /operations/{operation_id}",
        .message = &ref.base,
        .idempotency_key = progress->request->idempotency_key,
    };
    return api_send(progress->api, &request, err);
}

void progress_report(struct progress *progress, int cancel_fd)
{
    struct error ignored;
    json_t *operation = look(progress, cancel_fd, &ignored);
    progress->due_ms = clock_now_ms() + LOOK_EVERY_MS;
    if (!operation)
        return;
    const json_t *text = json_object_get(operation, "progress");
    if (json_string_length(text) > 0 &&
        !json_equal(text, json_object_get(progress->operation, "progress")))
        output_note("%s", json_string_value(text));
    json_decref(progress->operation);
    progress->operation = operation;
}

void progress_free(struct progress *progress)
{
    api_close(TAKE(progress->api));
    json_decref(TAKE(progress->operation));
}
