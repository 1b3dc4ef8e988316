unit_tests += {
  'crypto': {'sources': files('test_crypto.c'), 'dependencies': crypto_dep},
  'credential-keys': {'sources': files('test_keys.c'), 'dependencies': credential_core_dep},
  'credential-spec': {'sources': files('test_spec.c'), 'dependencies': credential_core_dep},
}
