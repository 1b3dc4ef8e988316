service_dep = declare_dependency(
  link_with: static_library('service', 'monitor.c', 'privileges.c', 'service.c',
    dependencies: [http_dep, rpc_dep]),
  dependencies: [http_dep, rpc_dep],
)
