unit_tests += {
  'port-answer': {'sources': files('test_answer.c'), 'dependencies': port_answer_dep},
}
