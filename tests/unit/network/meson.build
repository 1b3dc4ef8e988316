unit_tests += {
  'policy-address': {'sources': files('test_address.c'), 'dependencies': policy_dep},
  'policy-rules': {'sources': files('test_policy.c'), 'dependencies': policy_dep},
  'gateway-http1': {'sources': files('test_http1.c'), 'dependencies': gateway_dep},
  'gateway-judge': {'sources': files('test_judge.c'), 'dependencies': gateway_dep},
  'gateway-mask': {'sources': files('test_mask.c'), 'dependencies': gateway_dep},
  'gateway-message': {'sources': files('test_message.c'), 'dependencies': gateway_dep},
  'gateway-pacer': {'sources': files('test_pacer.c'), 'dependencies': gateway_dep},
}
