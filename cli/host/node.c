#include "cli/host/node.h"

#include "cli/client/api.h"
#include "cli/output.h"

#define LIST_TIMEOUT_MS 30000

json_t *node_list(struct error *err)
{
    struct api *api;
    if (api_open(&api, err) < 0)
        return NULL;
    *api_limits(api) = (struct api_limits){.timeout_ms = LIST_TIMEOUT_MS, .cancel_fd = -1};
    json_t *nodes = api_list(api, "GET /nodes", NULL, err);
    api_close(api);
    return nodes;
}

void node_warn_if_emulated(const json_t *node)
{
    if (json_is_true(json_object_get(node, "emulated")))
        output_note("warning: guests run under emulation, which is slow and is no security "
                    "boundary. Run only code that you trust. `berth doctor` says why");
}
