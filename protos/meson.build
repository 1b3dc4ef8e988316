protobuf_c_dep = dependency('libprotobuf-c')
protobuf_c_headers = protobuf_c_dep.partial_dependency(compile_args: true, includes: true)
protoc = find_program('protoc')

proto_root = meson.current_source_dir()
proto_names = [
  'api',
  'audit_storage',
  'build',
  'common',
  'credential',
  'file',
  'gateway',
  'guest',
  'keeper',
  'manifest',
  'membership',
  'named_volume',
  'network',
  'port',
  'process',
  'template',
  'tenancy',
  'token',
  'vault',
  'vm',
  'vm_storage',
  'volume',
]
subdir('berth/v1')

# Generated headers are included as "berth/v1/vm.pb-c.h".
proto_inc = include_directories('.', is_system: true)
protos_lib = static_library('protos', proto_sources, proto_headers,
  include_directories: proto_inc, dependencies: protobuf_c_headers)
# For the static guest agent, which links its own libprotobuf-c.
protos_unlinked_dep = declare_dependency(
  link_with: protos_lib, sources: proto_headers, include_directories: proto_inc)
protos_dep = declare_dependency(dependencies: [protos_unlinked_dep, protobuf_c_dep])

subdir('standard')
