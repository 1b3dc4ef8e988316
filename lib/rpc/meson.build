validate_dep = declare_dependency(
  link_with: static_library('validate', 'validate.c', dependencies: [base_dep, protobuf_c_dep]),
  dependencies: [base_dep, protobuf_c_dep],
)

role_dep = declare_dependency(
  link_with: static_library('role', 'role.c', dependencies: base_dep),
  dependencies: base_dep,
)

# Prints a file as the items of a C array.
list_bytes = ['sh', '-c', 'od -An -v -tu1 "$0" | sed -E "s/[0-9]+/&,/g"', '@INPUT@']

# What reflection and the OpenAPI document are made from.
described_protos = grpc_proto_paths
foreach name : proto_names
  described_protos += 'berth/v1' / name + '.proto'
endforeach
descriptor_set = custom_target('descriptor-set',
  input: proto_files,
  output: 'descriptor_set.bin',
  command: [protoc, '-I', proto_root, standard_includes, '--include_imports',
    '--include_source_info', '--descriptor_set_out=@OUTPUT@', described_protos],
)
descriptor_bytes = custom_target('descriptor-bytes',
  input: descriptor_set,
  output: 'descriptor_set.inc',
  command: list_bytes,
  capture: true,
)

# Its pkg-config file lists dozens of libraries that only libgrpc itself needs.
grpc_dep = [cc.find_library('grpc', has_headers: 'grpc/grpc.h'), cc.find_library('gpr')]
rpc_lib = static_library('rpc',
  'access.c',
  'call.c',
  'catalog.c',
  'certificate.c',
  'channel.c',
  'client.c',
  'core.c',
  'dialogue.c',
  'direct.c',
  'duplex.c',
  'frame.c',
  'health.c',
  'identity.c',
  'peer.c',
  'pool.c',
  'reflection.c',
  'server.c',
  'shortcut.c',
  descriptor_bytes,
  dependencies: [validate_dep, role_dep, standard_protos_dep, grpc_dep, libcrypto_dep],
)
rpc_dep = declare_dependency(
  link_with: rpc_lib,
  dependencies: [validate_dep, role_dep, protos_dep, standard_protos_dep, grpc_dep, libcrypto_dep],
)
