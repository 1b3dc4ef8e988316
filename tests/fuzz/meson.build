gateway_rig = {'sources': ['harness.c'], 'needs': [e2b_core_dep, gateway_dep], 'dict': 'guest'}

# Each is NAME.c, and runs from a fixed seed for a fixed count: a few seconds.
fuzz_targets = {
  'client': {'runs': 2000, 'length': 64, 'needs': [cli_dep, dependency('libarchive')]},
  'dns': gateway_rig + {'runs': 60000, 'length': 1024},
  'e2b': gateway_rig + {'runs': 20000, 'length': 1024},
  'envd': {'runs': 30000, 'needs': envd_readers_dep},
  'frames': {'runs': 30000, 'dict': 'message', 'needs': [json_dep, validate_dep, vm_guest_dep]},
  'manifest': {'runs': 5000, 'needs': volume_dep},
  'port': {
    'runs': 60000,
    'dict': 'guest',
    'sources': ['../../cli/mcp/excerpt.c'],
    'needs': port_answer_dep,
  },
  'query': {'runs': 30000, 'length': 64, 'needs': gateway_dep},
  'request': {
    'runs': 20000,
    'dict': 'message',
    'needs': [http_dep, json_dep, protos_dep, validate_dep],
  },
  'secret': {'runs': 20000, 'needs': credential_core_dep},
  'session': gateway_rig + {'runs': 8000, 'length': 1024},
  'settings': {'runs': 5000, 'needs': [cli_dep, credential_core_dep, volume_dep]},
  'text': gateway_rig + {'runs': 40000, 'length': 1024},
  'token': {
    'runs': 20000,
    'sources': ['../../services/api/tenancy/api_key.c', '../../services/api/tenancy/token.c'],
    'needs': [crypto_dep, db_dep, protos_dep],
  },
}

foreach name, target : fuzz_targets
  sources = [name + '.c'] + target.get('sources', [])
  if not get_option('fuzz')
    # Compiled all the same, so that they are linted and do not fall behind.
    static_library('fuzz-' + name, sources, dependencies: target['needs'])
    continue
  endif
  test('fuzz-' + name,
    executable('fuzz-' + name, sources,
      dependencies: target['needs'], link_args: '-fsanitize=fuzzer'),
    args: [
      '-seed=1', '-runs=@0@'.format(target['runs']), '-len_control=0', '-timeout=60',
      '-max_len=@0@'.format(target.get('length', 256)),
      '-dict=' + meson.current_source_dir() / target.get('dict', name) + '.dict',
    ],
    suite: 'fuzz',
    timeout: 600,
  )
endforeach
