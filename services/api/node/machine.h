#pragma once

#include <stdbool.h>

#include "berth/v1/guest.pb-c.h"
#include "berth/v1/network.pb-c.h"
#include "services/api/journal/operation.h"
#include "services/api/node/directory.h"
#include "services/api/volume/drive.h"

/* A machine is a disk, a network and a VM on one node, under one id. Its row is written before any
 * of them is made and removed after all of them are gone. */
struct machine {
    char id[ID_SIZE]; /* empty for none */
    char node_id[ID_SIZE];
    uint64_t voucher; /* see voucher.h; zero unless the machine was just reserved or claimed */
};

struct machine machine_named(const char *id, const char *node_id);

/* Machines' and snapshots' ids start with this. The api touches nothing else on the node, where
 * an integrator may be using the services too. */
#define NODE_ID_PREFIX "berth"

void node_id_generate(char out[ID_SIZE]);

/* What makes a machine one sandbox's. */
struct assignment {
    Berth__V1__Identity *identity;
    Berth__V1__SetNetworkPolicyRequest *network; /* but for its `network_id` */
};

struct machine_plan {
    const char *sandbox_id; /* NULL for a base or the warm pool */
    const char *snapshot_id;
    Berth__V1__Shape shape;
    bool boot;                    /* from the snapshot's disk, and not its memory */
    struct assignment assignment; /* either part may be NULL */
    struct drive_plans drives;
    /* Either may be set, to have only that node, or only that kind of host. */
    const char *node_id;
    const char *fingerprint;
};

/* Starts a machine, which the operation must then place or pool. Safe to call in parallel. */
int machine_launch(const struct operation *operation, const struct machine_plan *plan,
                   struct machine *out, struct error *err);

/* A service that the machine's vm service offers for guests, such as ProcessService. */
int machine_stub(const struct api *api, const struct machine *machine,
                 const ProtobufCServiceDescriptor *service, struct rpc_stub *out,
                 struct error *err);

/* Calls a method of the vm service that takes a VmRef. */
int machine_tell(const struct api *api, const char *method, const struct machine *machine,
                 struct error *err);

int machine_pause(const struct api *api, const struct machine *machine, bool sync,
                  struct error *err);

/* `disk_bytes` is zero unless the disk has just grown. */
int machine_identify(const struct api *api, const struct machine *machine,
                     Berth__V1__Identity *identity, uint64_t disk_bytes, struct error *err);

int machine_connect(const struct api *api, const struct machine *machine,
                    const Berth__V1__SetNetworkPolicyRequest *network, struct error *err);

/* Removes its VM and network, and unless `keep_disk` its disk. Leaves its row. */
int machine_dismantle(const struct api *api, const struct machine *machine, bool keep_disk,
                      struct error *err);
