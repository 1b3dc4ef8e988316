/* Usage: stand-in-nodes FOLDER FIRST_PORT COUNT
 *
 * For bench/placement.py alone: nodes that run nothing. Each has a port, where it agrees to every
 * call of the vm, network and volume services, and remembers which VMs it is supposed to have. */

#include <stdio.h>
#include <string.h>

#include "berth/v1/network.pb-c.h"
#include "berth/v1/vm.pb-c.h"
#include "berth/v1/volume.pb-c.h"
#include "lib/config/config.h"
#include "lib/log/log.h"
#include "lib/rpc/identity.h"
#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/id.h"
#include "lib/text/text.h"

#define NODES_MAX 256
#define VMS_MAX 1024
#define METHODS_MAX 32

struct node {
    pthread_mutex_t mutex;
    size_t count;
    char vms[VMS_MAX][ID_SIZE];
};

/* The snapshot that any node last made a disk from. All say that they have it, as nodes with a warm
 * pool have the default base. */
static struct {
    pthread_mutex_t mutex;
    char id[ID_SIZE];
} cached = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static int agree(struct rpc_call *call, const void *request, void *reply, struct error *err)
{
    return 0;
}

static int refuse_stream(struct rpc_call *call, const void *request, struct error *err)
{
    return error_set(err, ERROR_UNSUPPORTED, "a stand-in has no streams");
}

static int restore(struct rpc_call *call, const Berth__V1__StartVmRequest *request,
                   Berth__V1__Vm *reply, struct error *err)
{
    struct node *node = rpc_call_context(call);
    LOCKED(&node->mutex);
    if (node->count == VMS_MAX)
        return error_set(err, ERROR_EXHAUSTED, "the stand-in has %d VMs", VMS_MAX);
    TEXT_COPY(node->vms[node->count], request->vm_id);
    node->count++;
    return 0;
}

static int list_vms(struct rpc_call *call, const Berth__V1__Empty *request,
                    Berth__V1__ListVmsResponse *reply, struct error *err)
{
    struct node *node = rpc_call_context(call);
    LOCKED(&node->mutex);
    reply->vms = arena_messages(rpc_call_arena(call), &berth__v1__vm__descriptor, node->count);
    if (!reply->vms)
        return error_no_memory(err);
    for (; reply->n_vms < node->count; reply->n_vms++) {
        reply->vms[reply->n_vms]->vm_id = node->vms[reply->n_vms];
        reply->vms[reply->n_vms]->state = BERTH__V1__VM__STATE__STATE_RUNNING;
    }
    return 0;
}

static int create_disk(struct rpc_call *call, const Berth__V1__CreateDiskRequest *request,
                       Berth__V1__Disk *reply, struct error *err)
{
    LOCKED(&cached.mutex);
    TEXT_COPY(cached.id, request->snapshot_id);
    return 0;
}

static int list_pool(struct rpc_call *call, const Berth__V1__Empty *request,
                     Berth__V1__ListPoolResponse *reply, struct error *err)
{
    LOCKED(&cached.mutex);
    reply->snapshots = arena_messages(rpc_call_arena(call), &berth__v1__snapshot__descriptor, 1);
    if (!reply->snapshots)
        return error_no_memory(err);
    reply->snapshots[reply->n_snapshots++]->snapshot_id =
        arena_strdup(rpc_call_arena(call), cached.id);
    return 0;
}

static void fill(const ProtobufCServiceDescriptor *service, struct rpc_method *methods)
{
    for (size_t i = 0; i < service->n_methods && i < METHODS_MAX - 1; i++) {
        const char *name = service->methods[i].name;
        if (text_equal(name, "Restore"))
            methods[i] = (struct rpc_method)RPC_UNARY(name, restore);
        else if (text_equal(name, "ListVms"))
            methods[i] = (struct rpc_method)RPC_UNARY(name, list_vms);
        else if (text_equal(name, "CreateDisk"))
            methods[i] = (struct rpc_method)RPC_UNARY(name, create_disk);
        else if (text_equal(name, "ListPool"))
            methods[i] = (struct rpc_method)RPC_UNARY(name, list_pool);
        else if (text_after(name, "Watch"))
            methods[i] = (struct rpc_method)RPC_SERVER_STREAM(name, refuse_stream);
        else
            methods[i] = (struct rpc_method)RPC_UNARY(name, agree);
    }
}

static int serve(const char *folder, long port, struct node *node, struct error *err)
{
    static struct rpc_method methods[3][METHODS_MAX];
    static const struct rpc_service services[] = {
        {.descriptor = &berth__v1__vm_service__descriptor, .methods = methods[0]},
        {.descriptor = &berth__v1__network_service__descriptor, .methods = methods[1]},
        {.descriptor = &berth__v1__volume_service__descriptor, .methods = methods[2]},
    };
    char socket[PATH_MAX], address[32];
    text_format(address, sizeof(address), "127.0.0.1:%ld", port);
    pthread_mutex_init(&node->mutex, NULL);
    struct rpc_server *server;
    if (file_path(socket, err, "unix://%s/%ld/grpc.sock", folder, port) < 0 ||
        rpc_server_new(socket, node, &server, err) < 0 ||
        rpc_server_listen(server, address, err) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(services); i++) {
        fill(services[i].descriptor, methods[i]);
        if (rpc_server_add(server, &services[i], err) < 0)
            return -1;
    }
    if (rpc_server_start(server, err) < 0)
        return -1;
    rpc_server_set_ready(server, true);
    return 0;
}

static int run(int argc, char **argv, struct error *err)
{
    static struct node nodes[NODES_MAX];
    long count = argc == 4 ? strtol(argv[3], NULL, 10) : 0;
    if (count < 1 || count > NODES_MAX)
        return error_set(err, ERROR_INVALID, "usage: stand-in-nodes FOLDER FIRST_PORT COUNT");
    if (config_load(err) < 0 || rpc_identity_load("vm", err) < 0)
        return -1;
    for (long i = 0; i < count; i++) {
        if (serve(argv[1], strtol(argv[2], NULL, 10) + i, &nodes[i], err) < 0)
            return -1;
    }
    puts("serving");
    (void)fflush(stdout);
    pause();
    return 0;
}

int main(int argc, char **argv)
{
    struct error err;
    if (log_init("stand-in", "warn", &err) == 0 && run(argc, argv, &err) == 0)
        return EXIT_SUCCESS;
    log_error("%s", err.message);
    return EXIT_FAILURE;
}
