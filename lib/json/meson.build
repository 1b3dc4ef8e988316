jansson_dep = dependency('jansson')
json_dep = declare_dependency(
  link_with: static_library('json', 'decode.c', 'encode.c', 'field.c', 'parse.c', 'schema.c',
    dependencies: [base_dep, protobuf_c_dep, jansson_dep]),
  dependencies: [base_dep, protobuf_c_dep, jansson_dep],
)
