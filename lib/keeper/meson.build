keeper_dep = declare_dependency(
  link_with: static_library('keeper', 'keeper.c', 'lease.c', 'wire.c', dependencies: [base_dep, protos_dep]),
  dependencies: [base_dep, protos_dep],
)
