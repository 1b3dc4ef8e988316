api_sources += files(
  'create.c',
  'drive.c',
  'drive_capture.c',
  'files.c',
  'helper.c',
  'mount.c',
  'mount_spec.c',
  'service.c',
  'snapshots.c',
  'volume.c',
  'writer.c',
)
