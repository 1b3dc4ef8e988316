# Each folder adds `name: {'sources': ..., 'dependencies': ...}` entries to unit_tests.
unit_tests = {}
foreach area : [
  'api', 'base', 'cli', 'credential', 'guest', 'http', 'json', 'network', 'rpc', 'vm', 'volume',
]
  subdir(area)
endforeach

cmocka_dep = dependency('cmocka')
foreach name, parts : unit_tests
  test(name,
    executable('test-' + name, parts['sources'],
      dependencies: [cmocka_dep, base_dep, protobuf_c_dep, parts.get('dependencies', [])]),
    timeout: 120,
  )
endforeach
