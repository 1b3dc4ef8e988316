# It leaves libprotobuf-c to its users, because the agent links that statically.
guestwire_lib = static_library('guestwire', 'wire.c', dependencies: [base_dep, protobuf_c_headers])
guestwire_dep = declare_dependency(link_with: guestwire_lib, dependencies: base_dep)
