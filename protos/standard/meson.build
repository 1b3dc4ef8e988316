# gRPC's health and reflection protos and protobuf's descriptor.proto, from Debian's grpc-proto and
# libprotobuf-dev. Each is compiled under a short name, so that its code lands in this folder.
grpc_proto_root = '/usr/share/grpc-proto'
standard_includes = ['-I', grpc_proto_root]
grpc_proto_paths = [
  'grpc/health/v1/health.proto',
  'grpc/reflection/v1/reflection.proto',
  'grpc/reflection/v1alpha/reflection.proto',
]

standard_sources = []
standard_headers = []
foreach name, source : {
  'descriptor': '/usr/include/google/protobuf/descriptor.proto',
  'health': grpc_proto_root / grpc_proto_paths[0],
  'reflection_v1': grpc_proto_root / grpc_proto_paths[1],
  'reflection_v1alpha': grpc_proto_root / grpc_proto_paths[2],
}
  generated = custom_target(name + '.pb-c',
    input: source,
    output: [name + '.pb-c.c', name + '.pb-c.h'],
    command: [protoc, '-I@0@.proto=@1@'.format(name, source), '--c_out', '@OUTDIR@', name + '.proto'],
  )
  standard_sources += generated[0]
  standard_headers += generated[1]
endforeach

# Generated headers are included as "standard/health.pb-c.h".
standard_protos_dep = declare_dependency(
  link_with: static_library('standard-protos', standard_sources, standard_headers,
    dependencies: protobuf_c_headers),
  sources: standard_headers,
  include_directories: proto_inc,
  dependencies: protobuf_c_dep,
)
