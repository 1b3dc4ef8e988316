probe_code = custom_target('probe.pb-c',
  input: 'probe.proto',
  output: ['probe.pb-c.c', 'probe.pb-c.h'],
  command: [protoc, '-I', meson.current_source_dir(), '--c_out', '@OUTDIR@', 'probe.proto'],
)
probe_dep = declare_dependency(
  link_with: static_library('probe', probe_code, dependencies: protobuf_c_headers),
  sources: probe_code[1],
  include_directories: include_directories('.', is_system: true),
)

unit_tests += {
  'rpc-calls': {
    'sources': files('fixture.c', 'test_calls.c'), 'dependencies': [probe_dep, rpc_dep]},
  'rpc-dialogue': {
    'sources': files('fixture.c', 'test_dialogue.c'), 'dependencies': [probe_dep, rpc_dep]},
  'rpc-direct': {
    'sources': files('fixture.c', 'test_direct.c'), 'dependencies': [probe_dep, rpc_dep]},
  'rpc-server': {
    'sources': files('fixture.c', 'test_server.c'), 'dependencies': [probe_dep, rpc_dep]},
  'rpc-service': {
    'sources': files('fixture.c', 'test_service.c'), 'dependencies': [probe_dep, service_dep]},
  'rpc-tls': {'sources': files('test_tls.c'), 'dependencies': [cli_dep, rpc_dep]},
  'rpc-validate': {'sources': files('test_validate.c'), 'dependencies': [probe_dep, validate_dep]},
}
