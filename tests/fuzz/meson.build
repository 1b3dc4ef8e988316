if not get_option('fuzz')
  # Compiled all the same, so that they are linted and do not fall behind.
  static_library('fuzz-sources', 'dns.c', 'e2b.c', 'harness.c', 'session.c', 'text.c',
    dependencies: [e2b_core_dep, gateway_dep])
  static_library('fuzz-envd-source', 'envd.c', dependencies: envd_readers_dep)
  static_library('fuzz-port-source', 'port.c', dependencies: port_answer_dep)
  subdir_done()
endif

# Each runs from a fixed seed for a fixed count. To go on, run build/fuzz/tests/fuzz/fuzz-NAME with
# -dict=tests/fuzz/guest.dict and a folder for its corpus.
fuzz_runs = {'dns': 60000, 'e2b': 20000, 'session': 8000, 'text': 40000}

foreach name, runs : fuzz_runs
  test('fuzz-' + name,
    executable('fuzz-' + name, name + '.c', 'harness.c',
      dependencies: [e2b_core_dep, gateway_dep], link_args: '-fsanitize=fuzzer'),
    args: [
      '-seed=1', '-runs=@0@'.format(runs), '-max_len=1024', '-len_control=0', '-timeout=60',
      '-dict=' + meson.current_source_dir() / 'guest.dict',
    ],
    suite: 'fuzz',
    timeout: 600,
  )
endforeach

test('fuzz-envd',
  executable('fuzz-envd', 'envd.c',
    dependencies: envd_readers_dep, link_args: '-fsanitize=fuzzer'),
  args: [
    '-seed=1', '-runs=30000', '-max_len=256', '-len_control=0', '-timeout=60',
    '-dict=' + meson.current_source_dir() / 'envd.dict',
  ],
  suite: 'fuzz',
  timeout: 600,
)

test('fuzz-port',
  executable('fuzz-port', 'port.c', meson.project_source_root() / 'cli/mcp/excerpt.c',
    dependencies: port_answer_dep, link_args: '-fsanitize=fuzzer'),
  args: [
    '-seed=1', '-runs=60000', '-max_len=256', '-len_control=0', '-timeout=60',
    '-dict=' + meson.current_source_dir() / 'guest.dict',
  ],
  suite: 'fuzz',
  timeout: 600,
)
