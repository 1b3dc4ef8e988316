executable('stand-in-nodes', 'stand_in_nodes.c',
  dependencies: [protos_dep, rpc_dep], build_by_default: false)
