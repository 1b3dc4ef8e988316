#pragma once

#include "services/api/volume/volume.h"

/* NamedVolumeService.CreateVolume. */
int volume_create(struct rpc_call *call, const Berth__V1__CreateVolumeRequest *request,
                  Berth__V1__Volume *reply, struct error *err);
