# What the supervisor and the verbs for this host share.
host_dep = declare_dependency(
  link_with: static_library('host',
    'environment.c',
    'logfile.c',
    'postgres.c',
    'probe.c',
    'process.c',
    'redis.c',
    'role.c',
    'unit.c',
    dependencies: [base_dep, keeper_dep, dependency('jansson')]),
  dependencies: [base_dep, keeper_dep, dependency('jansson')],
)

host_verbs = files(
  'backup.c',
  'checks.c',
  'database.c',
  'doctor.c',
  'domain.c',
  'down.c',
  'env.c',
  'health.c',
  'home.c',
  'node.c',
  'spelling.c',
  'startup.c',
  'status.c',
  'systemd.c',
  'tree.c',
  'up.c',
)

executable('berth-supervisor', 'supervisor.c', dependencies: host_dep, install: true)
