microhttpd_dep = [dependency('libmicrohttpd'), dependency('gnutls')]
http_dep = declare_dependency(
  link_with: static_library('http',
    'acceptor.c', 'certificate.c', 'listener.c', 'raw.c', 'request.c', 'response.c', 'server.c',
    'uri.c', 'watchdog.c',
    dependencies: [base_dep, protobuf_c_dep, microhttpd_dep]),
  dependencies: [base_dep, protobuf_c_dep, microhttpd_dep],
)
