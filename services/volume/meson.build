volume_deps = [
  base_dep,
  crypto_dep,
  protos_dep,
  dependency('libbtrfsutil'),
  dependency('libcurl'),
  dependency('libxml-2.0', include_type: 'system'),
  dependency('libzstd'),
]
volume_sources = files(
  'archive/codec.c',
  'archive/collect.c',
  'archive/crew.c',
  'archive/fetch.c',
  'archive/manifest.c',
  'archive/packer.c',
  'archive/plan.c',
  'archive/upload.c',
  'pool/disk.c',
  'pool/draft.c',
  'pool/extents.c',
  'pool/extract.c',
  'pool/loop.c',
  'pool/mount.c',
  'pool/pool.c',
  'pool/ranges.c',
  'pool/snapshot.c',
  'pool/subvolume.c',
  'store/folder.c',
  'store/request.c',
  'store/s3_curl.c',
  'store/s3_reply.c',
  'store/store.c',
  'store/url.c',
  'stored.c',
  'turn.c',
)
if get_option('libs3')
  volume_deps += cc.find_library('s3', has_headers: 'libs3.h')
  volume_sources += files('store/s3_libs3.c')
endif

# All but the gRPC front, so that unit tests can link it.
volume_lib = static_library('volume', volume_sources,
  c_args: '-DBERTH_LIBS3=@0@'.format(get_option('libs3').to_int()),
  dependencies: volume_deps,
)
volume_dep = declare_dependency(link_with: volume_lib, dependencies: volume_deps)

executable('berth-volume', 'calls.c', 'main.c',
  dependencies: [volume_dep, service_dep],
  install: true,
)
