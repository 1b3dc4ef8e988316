unit_tests += {
  'json': {'sources': files('test_protojson.c'), 'dependencies': [json_dep, protos_dep]},
}
