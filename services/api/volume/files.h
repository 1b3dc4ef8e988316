#pragma once

#include "lib/rpc/server.h"

/* NamedVolumeService's methods for files. Each is FileService's call of the same name, on a helper
 * whose root is the volume's. */

int volume_file_read(struct rpc_call *call, const ProtobufCMessage *request, struct error *err);
int volume_file_write(struct rpc_call *call, struct error *err);
int volume_file_stat(struct rpc_call *call, const ProtobufCMessage *request,
                     ProtobufCMessage *reply, struct error *err);
int volume_file_list(struct rpc_call *call, const ProtobufCMessage *request,
                     ProtobufCMessage *reply, struct error *err);
int volume_file_make_folder(struct rpc_call *call, const ProtobufCMessage *request,
                            ProtobufCMessage *reply, struct error *err);
int volume_file_change(struct rpc_call *call, const ProtobufCMessage *request,
                       ProtobufCMessage *reply, struct error *err);
int volume_file_remove(struct rpc_call *call, const ProtobufCMessage *request,
                       ProtobufCMessage *reply, struct error *err);
