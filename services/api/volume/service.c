#include "services/api/volume/service.h"

#include "services/api/intercept.h"
#include "services/api/volume/create.h"
#include "services/api/volume/files.h"
#include "services/api/volume/snapshots.h"
#include "services/api/volume/writer.h"

const struct rpc_service named_volume_service = {
    .descriptor = &berth__v1__named_volume_service__descriptor,
    .intercept = api_intercept,
    .methods =
        (const struct rpc_method[]){
            RPC_UNARY("CreateVolume", volume_create, .flags = API_CHANGE),
            RPC_UNARY("GetVolume", volume_get),
            RPC_UNARY("ListVolumes", volume_list),
            RPC_UNARY("GrowVolume", writer_grow_volume, .flags = API_CHANGE),
            RPC_UNARY("DeleteVolume", volume_delete, .flags = API_CHANGE),
            RPC_UNARY("SnapshotVolume", volume_snapshot_take, .flags = API_CHANGE),
            RPC_UNARY("ListVolumeSnapshots", volume_snapshot_list),
            RPC_UNARY("DeleteVolumeSnapshot", volume_snapshot_delete, .flags = API_CHANGE),
            RPC_UNARY("RestoreVolume", volume_snapshot_restore, .flags = API_CHANGE),
            RPC_SERVER_STREAM("ReadVolumeFile", volume_file_read, .flags = API_VOLUME_TOKEN),
            RPC_STREAM("WriteVolumeFile", volume_file_write, .flags = API_VOLUME_TOKEN),
            RPC_UNARY("StatVolumeFile", volume_file_stat, .flags = API_VOLUME_TOKEN),
            RPC_UNARY("ListVolumeFiles", volume_file_list, .flags = API_VOLUME_TOKEN),
            RPC_UNARY("MakeVolumeFolder", volume_file_make_folder,
                      .flags = API_CHANGE | API_VOLUME_TOKEN),
            RPC_UNARY("ChangeVolumeFile", volume_file_change,
                      .flags = API_CHANGE | API_VOLUME_TOKEN),
            RPC_UNARY("RemoveVolumeFile", volume_file_remove,
                      .flags = API_CHANGE | API_VOLUME_TOKEN),
            {0},
        },
};
