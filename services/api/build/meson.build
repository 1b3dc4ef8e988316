api_sources += files(
  'build.c', 'builder.c', 'job.c', 'record.c', 'retire.c', 'saved.c', 'service.c', 'upload.c',
)
