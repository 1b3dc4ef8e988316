# Debian ships llhttp only as C source, in node-llhttp. Without strict mode it passes malformed
# headers and chunks.
llhttp_inc = include_directories('/usr/share/include/llhttp', is_system: true)
llhttp_args = ['-DLLHTTP_STRICT_MODE=1']
llhttp_dep = declare_dependency(
  link_with: static_library('llhttp',
    '/usr/share/llhttp/api.c', '/usr/share/llhttp/http.c', '/usr/share/llhttp/llhttp.c',
    include_directories: llhttp_inc, c_args: llhttp_args + ['-w']),
  include_directories: llhttp_inc,
  compile_args: llhttp_args,
)
