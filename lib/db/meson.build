libpq_dep = [dependency('libpq'), dependency('libssl')]
db_dep = declare_dependency(
  link_with: static_library('db',
    'connection.c', 'db.c', 'listener.c', 'migrate.c', 'page.c', 'rows.c', 'url.c',
    dependencies: [base_dep, protobuf_c_dep, libpq_dep],
  ),
  dependencies: [base_dep, protobuf_c_dep, libpq_dep],
)

# Makes the source of `const struct db_migration NAME_migrations[]`:
#   custom_target(input: files(...), output: 'NAME_migrations.c', command: db_embed_migrations)
db_embed_migrations = [find_program('embed_migrations.py'), '@OUTPUT@', '@INPUT@']
