unit_tests += {
  'cli-archive': {
    'sources': files('test_archive.c'),
    'dependencies': [cli_dep, dependency('libarchive')],
  },
  'cli-client': {'sources': files('test_client.c'), 'dependencies': [cli_dep]},
  'cli-dockerignore': {'sources': files('test_dockerignore.c'), 'dependencies': [cli_dep]},
  'cli-invocation': {'sources': files('test_invocation.c'), 'dependencies': [cli_dep]},
}
