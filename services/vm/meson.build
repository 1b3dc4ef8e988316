subdir('guest')

# The parts that need no VMM, for unit tests too.
vm_death_source = files('death.c')
vm_fence_source = files('fence.c')
vm_machine_source = files('machine.c')
subdir('drivers')

executable('berth-vm',
  'drain.c', 'host.c', 'lifecycle.c', 'main.c', 'member.c',
  'operations.c', 'reconcile.c', 'registry.c', 'service.c', 'vm.c',
  vm_death_source, vm_fence_source, vm_machine_source,
  dependencies: [crypto_dep, keeper_dep, record_dep, service_dep, vm_drivers_dep, vm_guest_dep],
  install: true,
)
