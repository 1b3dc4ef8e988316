lease_needs = [base_dep, dependency('hiredis'), dependency('libcurl'), dependency('openssl')]
lease_dep = declare_dependency(
  link_with: static_library('lease', 'lease.c', 'redis.c', 'redis_tls.c',
    dependencies: lease_needs),
  dependencies: lease_needs,
)
