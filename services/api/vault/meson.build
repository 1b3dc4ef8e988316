api_sources += files('audit.c', 'grants.c', 'scope.c', 'secrets.c', 'trail.c')
