#include "services/api/node/machine.h"

#include <string.h>

#include "berth/v1/vm.pb-c.h"
#include "berth/v1/volume.pb-c.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/node/placement.h"
#include "services/api/node/reaper.h"
#include "services/api/node/snapshot.h"
#include "services/api/node/voucher.h"
#include "services/api/parallel.h"

#define NODES_TRIED_MAX 3
/* After a preparation this slow, the operation may have been taken over since it reserved. */
#define CONFIRM_AFTER_MS 1000

struct machine machine_named(const char *id, const char *node_id)
{
    struct machine machine = {0};
    TEXT_COPY(machine.id, id);
    TEXT_COPY(machine.node_id, node_id);
    return machine;
}

void node_id_generate(char out[ID_SIZE])
{
    char random[ID_SIZE];
    id_generate(random);
    text_format(out, ID_SIZE, NODE_ID_PREFIX "%s", random);
}

int machine_stub(const struct api *api, const struct machine *machine,
                 const ProtobufCServiceDescriptor *service, struct rpc_stub *out, struct error *err)
{
    if (node_stub(api, machine->node_id, NODE_VM, out, err) < 0)
        return -1;
    out->service = service;
    return 0;
}

int machine_tell(const struct api *api, const char *method, const struct machine *machine,
                 struct error *err)
{
    Berth__V1__VmRef request = BERTH__V1__VM_REF__INIT;
    request.vm_id = (char *)machine->id;
    return node_call(api, machine->node_id, NODE_VM, method, &request.base, NULL, NULL, err);
}

int machine_pause(const struct api *api, const struct machine *machine, bool sync,
                  struct error *err)
{
    Berth__V1__PauseVmRequest request = BERTH__V1__PAUSE_VM_REQUEST__INIT;
    request.vm_id = (char *)machine->id;
    request.sync = sync;
    return node_call(api, machine->node_id, NODE_VM, "Pause", &request.base, NULL, NULL, err);
}

int machine_identify(const struct api *api, const struct machine *machine,
                     Berth__V1__Identity *identity, uint64_t disk_bytes, struct error *err)
{
    Berth__V1__ConfigureVmRequest request = BERTH__V1__CONFIGURE_VM_REQUEST__INIT;
    request.vm_id = (char *)machine->id;
    request.identity = identity;
    request.disk_bytes = disk_bytes;
    return node_call_long(api, machine->node_id, NODE_VM, "Configure", &request.base, NULL, NULL,
                          err);
}

int machine_connect(const struct api *api, const struct machine *machine,
                    const Berth__V1__SetNetworkPolicyRequest *network, struct error *err)
{
    Berth__V1__SetNetworkPolicyRequest request = *network;
    request.network_id = (char *)machine->id;
    if (voucher_issue(api, machine, network, err) < 0)
        return -1;
    return node_call(api, machine->node_id, NODE_NETWORK, "SetPolicy", &request.base, NULL, NULL,
                     err);
}

/* The two halves are made at the same time, so each has its own arena. */
struct parts {
    struct api *api;
    const struct machine_plan *plan;
    struct machine *machine;

    struct arena disk_arena;
    Berth__V1__Disk *disk;

    struct arena network_arena;
    Berth__V1__Network *network;
};

static void drop_parts(struct parts *parts)
{
    arena_free(&parts->disk_arena);
    arena_free(&parts->network_arena);
}

static int make_disk(struct parts *parts, struct error *err)
{
    Berth__V1__CreateDiskRequest request = BERTH__V1__CREATE_DISK_REQUEST__INIT;
    request.disk_id = parts->machine->id;
    request.snapshot_id = (char *)parts->plan->snapshot_id;
    request.size_bytes = parts->plan->shape.disk_bytes;
    return snapshot_clone(parts->api, parts->machine->node_id, &request, &parts->disk_arena,
                          &parts->disk, err);
}

/* The policy is in place before the guest runs, since a woken program may connect at once. */
static int make_network(struct parts *parts, struct error *err)
{
    Berth__V1__NetworkRef request = BERTH__V1__NETWORK_REF__INIT;
    request.network_id = parts->machine->id;
    if (node_call(parts->api, parts->machine->node_id, NODE_NETWORK, "CreateNetwork", &request.base,
                  &parts->network_arena, &parts->network, err) < 0)
        return -1;
    const Berth__V1__SetNetworkPolicyRequest *policy = parts->plan->assignment.network;
    return policy ? machine_connect(parts->api, parts->machine, policy, err) : 0;
}

static int make_part(void *parts, size_t index, struct error *err)
{
    return index == 0 ? make_disk(parts, err) : make_network(parts, err);
}

/* Until its VM starts, a machine can be given up for one on another node. If there is none, the
 * first node's failure is the one to tell. */
static int prepare(const struct operation *operation, struct parts *parts, struct error *err)
{
    char avoided[NODES_TRIED_MAX * ID_SIZE + 1] = "";
    struct error later;
    for (int tried = 0; tried < NODES_TRIED_MAX; tried++) {
        if (placement_reserve(operation, parts->plan, avoided, parts->machine,
                              tried ? &later : err) < 0 ||
            operation_step(operation, "reserved", err) < 0)
            return -1;
        if (parallel_run(2, 2, make_part, parts, err) == 0)
            return operation_step(operation, "prepared", err);
        if (err->kind != ERROR_UNAVAILABLE)
            return -1;
        log_info("node \"%s\" cannot take a machine: %s", parts->machine->node_id, err->message);
        size_t used = strlen(avoided);
        text_format(avoided + used, sizeof(avoided) - used, "%s ", parts->machine->node_id);
    }
    return -1;
}

int machine_launch(const struct operation *operation, const struct machine_plan *plan,
                   struct machine *out, struct error *err)
{
    struct api *api = operation->api;
    AUTO(drop_parts) struct parts parts = {.api = api, .plan = plan, .machine = out};
    int64_t began_ms = clock_now_ms();
    if ((operation->interrupted && plan->sandbox_id &&
         reaper_stop_remains(api, plan->sandbox_id, err) < 0) ||
        prepare(operation, &parts, err) < 0)
        return -1;

    Berth__V1__Shape shape = plan->shape;
    Berth__V1__StartVmRequest request = BERTH__V1__START_VM_REQUEST__INIT;
    request.vm_id = out->id;
    request.shape = &shape;
    request.disk_path = parts.disk->path;
    request.namespace_path = parts.network->namespace_path;
    request.identity = plan->assignment.identity;
    if (!plan->boot)
        request.snapshot_path = parts.disk->snapshot_path;
    if (drives_make(api, out, &plan->drives, &parts.disk_arena, &request, err) < 0 ||
        (clock_now_ms() - began_ms >= CONFIRM_AFTER_MS && operation_confirm(operation, err) < 0) ||
        node_call_long(api, out->node_id, NODE_VM, plan->boot ? "Boot" : "Restore", &request.base,
                       NULL, NULL, err) < 0)
        return -1;
    return operation_step(operation, "started", err);
}

int machine_dismantle(const struct api *api, const struct machine *machine, bool keep_disk,
                      struct error *err)
{
    const char *node_id = machine->node_id;
    Berth__V1__NetworkRef network = BERTH__V1__NETWORK_REF__INIT;
    network.network_id = (char *)machine->id;
    Berth__V1__DiskRef disk = BERTH__V1__DISK_REF__INIT;
    disk.disk_id = (char *)machine->id;
    if (machine_tell(api, "Destroy", machine, err) < 0 ||
        node_call(api, node_id, NODE_NETWORK, "DeleteNetwork", &network.base, NULL, NULL, err) < 0)
        return -1;
    if (keep_disk)
        return 0;
    return node_call(api, node_id, NODE_VOLUME, "DeleteDisk", &disk.base, NULL, NULL, err);
}
