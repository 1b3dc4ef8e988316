executable('berth-keeper',
  'cgroup.c', 'children.c', 'deadman.c', 'launch.c', 'main.c', 'root.c', 'server.c',
  dependencies: keeper_dep,
  install: true,
)
