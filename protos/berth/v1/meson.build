proto_files = []
proto_sources = []
proto_headers = []
foreach name : proto_names
  proto_files += files(name + '.proto')
  generated = custom_target(name + '.pb-c',
    input: name + '.proto',
    output: [name + '.pb-c.c', name + '.pb-c.h'],
    command: [protoc, '-I', proto_root, '--c_out', 'protos', 'berth/v1' / name + '.proto'],
  )
  proto_sources += generated[0]
  proto_headers += generated[1]
endforeach
