#include "services/api/sandbox/save.h"

#include <inttypes.h>

#include "lib/text/text.h"

int save_sandbox(struct operation *operation, const struct sandbox *sandbox, bool resume,
                 struct capture *out, struct error *err)
{
    const Berth__V1__Sandbox *view = sandbox->view;
    if (view->state == SANDBOX_SUSPENDED) {
        *out = (struct capture){0};
        TEXT_COPY(out->snapshot_id, sandbox->snapshot_id);
        return 0;
    }

    char place[ID_SIZE + 24];
    text_format(place, sizeof(place), "%s/%" PRIu64, view->id, view->epoch);
    struct capture_plan plan = {
        .project_id = view->project_id,
        .place = place,
        .shape = sandbox_shape(sandbox),
        .machine = &sandbox->machine,
        .has_drives = view->n_volumes > 0,
        .mode = CAPTURE_AND_STAY,
    };
    if (view->state == SANDBOX_FAILED)
        plan.mode = CAPTURE_DISK_ONLY;
    else if (view->state == SANDBOX_RUNNING && resume)
        plan.mode = CAPTURE_AND_RESUME;
    return capture_snapshot(operation, &plan, out, err);
}
