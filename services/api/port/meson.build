# What reads a guest's answers stands alone, for the unit tests and the fuzzer.
port_answer_dep = declare_dependency(
  link_with: static_library('port-answer', 'answer.c',
    dependencies: [base_dep, protobuf_c_dep, llhttp_dep]),
  dependencies: [base_dep, protobuf_c_dep, llhttp_dep],
)
api_sources += files('door.c', 'exposure.c', 'pass.c', 'question.c', 'relay.c')
