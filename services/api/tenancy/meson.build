api_sources += files(
  'api_key.c',
  'auth.c',
  'bootstrap.c',
  'keys.c',
  'lookup.c',
  'orgs.c',
  'projects.c',
  'quota.c',
  'service.c',
  'tenant.c',
  'token.c',
  'token_service.c',
)
