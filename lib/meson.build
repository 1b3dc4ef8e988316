# What every program uses. It needs libc alone, so the static guest agent links it too.
base_lib = static_library('base',
  'arena/arena.c',
  'config/config.c',
  'error/error.c',
  'fault/fault.c',
  'log/log.c',
  'metrics/metrics.c',
  'sys/clock.c',
  'sys/file.c',
  'sys/io.c',
  'sys/random.c',
  'sys/thread.c',
  'sys/unix.c',
  'text/buffer.c',
  'text/encoding.c',
  'text/id.c',
  'text/quantity.c',
  'text/rate.c',
  'text/text.c',
  'trace/trace.c',
  implicit_include_directories: false, # or lib/sys would hide libc's <sys/...>
  include_directories: root_inc,
  dependencies: [threads_dep, protobuf_c_headers],
)
base_dep = declare_dependency(
  link_with: base_lib, include_directories: root_inc, dependencies: threads_dep)

subdir('crypto')
subdir('guestwire')
subdir('record')
subdir('policy')
subdir('keeper')
subdir('json')
subdir('llhttp')
subdir('rpc')
subdir('db')
subdir('confine')
subdir('lease')
subdir('http')
subdir('service')
