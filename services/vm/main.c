#include "lib/config/config.h"
#include "lib/log/log.h"
#include "lib/metrics/metrics.h"
#include "lib/service/service.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "services/vm/drain.h"
#include "services/vm/guest/relay.h"
#include "services/vm/guest/tunnel.h"
#include "services/vm/node.h"
#include "services/vm/service.h"

static int node_folder(char out[PATH_MAX], struct error *err)
{
    return file_path(out, err, "%s/vm", config_node_dir());
}

static int open_node(void *context, struct error *err)
{
    struct node *node = context;
    char folder[PATH_MAX];
    if (node_folder(folder, err) < 0 || file_make_folders(folder, 0700, err) < 0)
        return -1;
    return member_new(&node->member, err);
}

/* Also undoes an attempt to start that found the keeper down. */
static void stop_node(struct node *node)
{
    member_stop(node->member);
    fence_stop(node->fence);
    node->fence = NULL;
    reconciler_stop(node->reconciler);
    node->reconciler = NULL;
    registry_clear(&node->registry);
    arena_free(&node->arena);
}

static void close_node(void *context)
{
    struct node *node = context;
    stop_node(node);
    member_free(node->member);
}

static int start_node(void *context, struct error *err)
{
    struct node *node = context;
    stop_node(node);
    if (reconcile_adopt(&node->registry, err) < 0 ||
        host_probe(&node->host, &node->arena, err) < 0 ||
        reconciler_start(&node->registry, &node->reconciler, err) < 0)
        return -1;
    if (node->member && (fence_start(&node->registry, &node->fence, err) < 0 ||
                         member_start(node->member, node, err) < 0))
        return -1;
    log_info("guests run on %s %s (%s)", node->host.summary.vmm, node->host.vmm.version,
             node->host.summary.reason);
    return 0;
}

static bool awaits_lease(void *context)
{
    const struct node *node = context;
    return node->member && !member_has_joined(node->member);
}

static int measure_node(void *context, struct error *err)
{
    static struct metric vms = METRIC_GAUGE("berth_vms", "VMs on this node, pooled ones too.");
    struct node *node = context;
    AUTO(vm_list_free) struct vm_list list = {0};
    if (registry_list(&node->registry, &list, err) < 0)
        return -1;
    metric_set(&vms, NULL, (double)list.count);
    return 0;
}

static int clean_node(void *context, struct error *err)
{
    char folder[PATH_MAX];
    return node_folder(folder, err) < 0 ? -1 : file_remove_tree(folder, err);
}

int main(int argc, char **argv)
{
    struct node node = {.registry.lock = PTHREAD_MUTEX_INITIALIZER};
    const struct service service = {
        .name = "vm",
        .services =
            (const struct rpc_service *const[]){&vm_service, &guest_process_service,
                                                &guest_file_service, &guest_tunnel_service, NULL},
        .context = &node,
        .privileges = PRIVILEGES_NODE | PRIVILEGE(KILL) | PRIVILEGE(MKNOD) | PRIVILEGE(NET_ADMIN) |
                      PRIVILEGE(SYS_PTRACE),
        .open = open_node,
        .start = start_node,
        .is_waiting = awaits_lease,
        .measure = measure_node,
        .close = close_node,
        .clean = clean_node,
        .drain = drain_node,
    };
    return service_main(&service, argc, argv);
}
