# What needs no gRPC, and so is open to unit tests.
credential_core_deps = [base_dep, crypto_dep, db_dep, json_dep, policy_dep, protos_dep]
credential_core_dep = declare_dependency(
  link_with: static_library('credential',
    'audit/audit.c',
    'audit/chain.c',
    'audit/row.c',
    'keys/bundle_cache.c',
    'keys/keyring.c',
    'keys/master_file.c',
    'keys/x509.c',
    'owner.c',
    'rate.c',
    'secret/compose.c',
    'secret/spec.c',
    'secret/stored.c',
    'timestamp.c',
    dependencies: credential_core_deps,
  ),
  dependencies: credential_core_deps,
)

executable('berth-credential',
  'audit/query.c',
  'audit/report.c',
  'keys/authority.c',
  'main.c',
  'placement.c',
  'secret/grants.c',
  'secret/inject.c',
  'secret/secrets.c',
  'service.c',
  custom_target(
    input: [
      'migrations/0001_vault.sql', 'migrations/0002_audit.sql',
      'migrations/0003_placements.sql',
    ],
    output: 'credential_migrations.c',
    command: db_embed_migrations,
  ),
  dependencies: [confine_dep, credential_core_dep, rpc_dep, service_dep],
  install: true,
)
