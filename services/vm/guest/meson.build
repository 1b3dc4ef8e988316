vm_guest_lib = static_library('vm-guest',
  'call.c', 'channel.c', 'control.c', 'relay.c', 'screen.c', 'tunnel.c', 'version.c',
  dependencies: [guestwire_dep, protos_dep, validate_dep],
)
vm_guest_dep = declare_dependency(link_with: vm_guest_lib, dependencies: [guestwire_dep, protos_dep])
