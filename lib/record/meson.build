record_dep = declare_dependency(
  link_with: static_library('record', 'record.c', dependencies: [base_dep, protobuf_c_dep]),
  dependencies: [base_dep, protobuf_c_dep],
)
