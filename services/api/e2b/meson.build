subdir('envd')

# What needs no gRPC, and so is open to the fuzzer.
e2b_core_deps = [base_dep, json_dep, policy_dep, protos_dep]
e2b_core_dep = declare_dependency(
  link_with: static_library('e2b', 'dockerfile.c', 'egress.c', 'fields.c',
    dependencies: e2b_core_deps),
  dependencies: e2b_core_deps,
)

api_sources += files(
  'access.c',
  'archives.c',
  'builds.c',
  'call.c',
  'control.c',
  'create.c',
  'feeder.c',
  'listing.c',
  'name.c',
  'notes.c',
  'rules.c',
  'sandboxes.c',
  'secrets.c',
  'snapshots.c',
  'templates.c',
  'turn.c',
  'view.c',
  'volumes.c',
)
