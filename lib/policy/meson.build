policy_lib = static_library('policy', 'address.c', 'name.c', 'path.c', 'policy.c', 'rule.c',
  dependencies: [base_dep, protos_dep])
policy_dep = declare_dependency(link_with: policy_lib, dependencies: [base_dep, protos_dep])
