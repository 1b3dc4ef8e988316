api_sources = files(
  'api.c', 'confinement.c', 'controllers.c', 'gauges.c', 'intercept.c', 'janitor.c', 'main.c',
  'parallel.c', 'platform.c', 'worker.c',
)
foreach part : ['build', 'e2b', 'http', 'journal', 'node', 'port', 'sandbox', 'tenancy', 'vault', 'volume']
  subdir(part)
endforeach

executable('berth-api',
  api_sources,
  custom_target(
    input: files(
      'migrations/0001_tenancy.sql',
      'migrations/0002_journal.sql',
      'migrations/0003_snapshots.sql',
      'migrations/0004_nodes.sql',
      'migrations/0005_machines.sql',
      'migrations/0006_sandboxes.sql',
      'migrations/0007_volumes.sql',
      'migrations/0008_builds.sql',
      'migrations/0009_quotas.sql',
      'migrations/0010_ports.sql',
      'migrations/0011_e2b.sql',
      'migrations/0012_tokens.sql',
      'migrations/0013_refresh.sql',
      'migrations/0014_moves.sql',
      'migrations/0015_storage.sql',
      'migrations/0016_fencing.sql',
      'migrations/0017_volume_tokens.sql',
      'migrations/0018_tallies.sql',
    ),
    output: 'api_migrations.c',
    command: db_embed_migrations,
  ),
  dependencies: [
    confine_dep, crypto_dep, db_dep, e2b_core_dep, envd_dep, http_front_dep, json_dep, lease_dep, policy_dep, port_answer_dep, protos_dep, rpc_dep, service_dep,
  ],
  install: true,
)
