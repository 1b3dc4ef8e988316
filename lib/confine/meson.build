confine_deps = [base_dep, dependency('libseccomp'), libpq_dep]
confine_dep = declare_dependency(
  link_with: static_library('confine', 'calls.c', 'confine.c', 'ruleset.c', 'stores.c',
    dependencies: confine_deps),
  dependencies: confine_deps,
)
