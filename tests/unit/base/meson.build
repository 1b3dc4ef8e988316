unit_tests += {
  'base-config': {'sources': files('test_config.c')},
  'base-memory': {'sources': files('test_memory.c'), 'dependencies': [protos_dep]},
  'base-metrics': {'sources': files('test_metrics.c')},
  'base-record': {'sources': files('test_record.c'), 'dependencies': [protos_dep, record_dep]},
  'base-text': {'sources': files('test_text.c')},
  'base-trace': {'sources': files('test_trace.c')},
}
