executable('berth-template',
  'bases.c', 'catalog.c', 'main.c', 'plan.c', 'recipe.c', 'versions.c',
  custom_target(
    input: files('migrations/0001_templates.sql'),
    output: 'template_migrations.c',
    command: db_embed_migrations,
  ),
  dependencies: [confine_dep, crypto_dep, db_dep, protos_dep, rpc_dep, service_dep],
  install: true,
)
