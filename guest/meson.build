# Only what tar needs is linked, so none of libarchive's compressors is.
agent_archive_deps = [
  cc.find_library('archive', static: true, has_headers: 'archive.h'),
  cc.find_library('acl', static: true),
]

agent_lib = static_library('agent',
  'account/account.c',
  'boot/network.c',
  'boot/system.c',
  'control/disk.c',
  'control/drive.c',
  'control/egress.c',
  'control/etc.c',
  'control/identity.c',
  'control/importer.c',
  'control/service.c',
  'control/trust.c',
  'file/change.c',
  'file/details.c',
  'file/draft.c',
  'file/list.c',
  'file/place.c',
  'file/service.c',
  'file/tar.c',
  'file/transfer.c',
  'metrics/metrics.c',
  'process/cgroup.c',
  'process/environment_file.c',
  'process/follow.c',
  'process/launch.c',
  'process/oom.c',
  'process/output.c',
  'process/ports.c',
  'process/process.c',
  'process/profile.c',
  'process/service.c',
  'process/spawn.c',
  'process/sudo.c',
  'process/table.c',
  'server/call.c',
  'server/server.c',
  'tunnel/service.c',
  'watch/service.c',
  'watch/tree.c',
  'watch/watcher.c',
  implicit_include_directories: false,
  dependencies: [guestwire_dep, protos_unlinked_dep],
)
agent_dep = declare_dependency(
  link_with: agent_lib, dependencies: [guestwire_dep, protos_unlinked_dep])

# The agent must run on any root disk, so it is static, which the sanitizers cannot be.
if not sanitized
  executable('berth-agent', 'main.c',
    dependencies: [agent_dep, agent_archive_deps, dependency('libprotobuf-c', static: true)],
    link_args: ['-static-pie', '-Wl,--gc-sections'],
    install: true,
  )
endif
