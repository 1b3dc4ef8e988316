# For scripts/protos. FILE is buf's strictest set: it guards the wire format, the JSON names that the
# HTTP API uses, and generated code.
version: v2
breaking:
  use: [FILE]
