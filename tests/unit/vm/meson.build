unit_tests += {
  'vm-death': {'sources': [files('test_death.c'), vm_death_source], 'dependencies': protos_dep},
  'vm-dirty': {'sources': files('test_dirty.c'), 'dependencies': vm_drivers_dep},
  'vm-fence': {'sources': [files('test_fence.c'), vm_fence_source], 'dependencies': keeper_dep},
  'vm-firecracker-api': {'sources': files('test_firecracker_api.c'), 'dependencies': vm_drivers_dep},
  'vm-lease': {'sources': files('test_lease.c'), 'dependencies': keeper_dep},
  'vm-machine': {
    'sources': [files('test_machine.c'), vm_machine_source],
    'dependencies': [protos_dep, record_dep],
  },
  'vm-qmp': {'sources': files('test_qmp.c'), 'dependencies': vm_drivers_dep},
}
