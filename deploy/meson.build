executable('berth-join-mount', 'join_mount.c', dependencies: base_dep, install: true)
