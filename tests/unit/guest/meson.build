unit_tests += {
  'guest-account': {'sources': files('account.c'), 'dependencies': agent_dep},
  'guest-channel': {'sources': files('channel.c', 'loopback.c'), 'dependencies': [agent_dep, vm_guest_dep]},
  'guest-hostile': {'sources': files('hostile.c', 'loopback.c'), 'dependencies': vm_guest_dep},
  'guest-output': {'sources': files('output.c'), 'dependencies': agent_dep},
  'guest-tree': {'sources': files('tree.c'), 'dependencies': agent_dep},
  'guest-trust': {'sources': files('trust.c'), 'dependencies': agent_dep},
  'guest-wire': {'sources': files('wire.c'), 'dependencies': [guestwire_dep, protos_dep]},
}
