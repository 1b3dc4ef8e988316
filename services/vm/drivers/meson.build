vm_drivers_needs = [crypto_dep, keeper_dep, llhttp_dep, dependency('jansson')]
vm_drivers_dep = declare_dependency(
  link_with: static_library('vm-drivers',
    'choose.c', 'dirty.c', 'pass.c', 'probe.c', 'self_test.c', 'snapshot.c', 'taps.c',
    'firecracker/api.c', 'firecracker/firecracker.c', 'firecracker/jail.c', 'firecracker/probe.c',
    'firecracker/setup.c',
    'qemu/capture.c', 'qemu/command.c', 'qemu/probe.c', 'qemu/qemu.c', 'qemu/qmp.c', 'qemu/spawn.c',
    dependencies: vm_drivers_needs,
  ),
  dependencies: vm_drivers_needs,
)
