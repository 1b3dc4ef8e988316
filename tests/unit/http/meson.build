unit_tests += {
  'http-front': {'sources': files('peer.c', 'test_front.c'), 'dependencies': http_front_dep},
  'http-server': {'sources': files('peer.c', 'test_server.c'), 'dependencies': http_dep},
}
