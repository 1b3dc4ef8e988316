#pragma once

#include "berth/v1/vm.pb-c.h"
#include "berth/v1/vm_storage.pb-c.h"
#include "services/vm/drivers/driver.h"

/* What this node runs guests with. It does not change once probed. */
struct host {
    struct vmm_host vmm;
    Berth__V1__Host summary;
    Berth__V1__MachineInfo machine; /* with no shape */
};

/* Chooses the VMM, by BERTH_VMM. `host` points into `arena`. Needs the keeper. */
int host_probe(struct host *host, struct arena *arena, struct error *err);
