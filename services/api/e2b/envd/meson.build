# What reads a client's bytes, and needs nothing else of the api: tests/fuzz links it too.
envd_readers_dep = declare_dependency(
  link_with: static_library('envd-readers',
    'frames.c', 'message.c', 'multipart.c', 'path.c', 'whole.c',
    dependencies: json_dep,
  ),
  dependencies: json_dep,
)
envd_dep = declare_dependency(dependencies: [envd_readers_dep, dependency('zlib')])

api_sources += files(
  'admit.c',
  'call.c',
  'connect.c',
  'download.c',
  'entry.c',
  'envd.c',
  'filesystem.c',
  'gunzip.c',
  'listing.c',
  'metadata.c',
  'output.c',
  'process.c',
  'upload.c',
  'watch.c',
)
