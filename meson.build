project('berth', 'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0',
  default_options: [
    'c_std=gnu17', 'warning_level=2', 'werror=true', 'buildtype=debugoptimized', 'b_pie=true',
  ],
)

sanitized = get_option('b_sanitize') != 'none'
cc = meson.get_compiler('c')

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DBERTH_VERSION="@0@"'.format(meson.project_version()),
  '-Wformat=2', '-Wno-format-nonliteral', '-Wshadow', '-Wvla', '-Wmissing-prototypes',
  '-Wstrict-prototypes', '-Wno-unused-parameter',
  '-fstack-protector-strong', '-fstack-clash-protection',
  language: 'c',
)
if not sanitized and get_option('optimization') != '0'
  add_project_arguments('-D_FORTIFY_SOURCE=2', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now', language: 'c')

# Every include is written from the top of the tree, as in "lib/error/error.h".
root_inc = include_directories('.')
threads_dep = dependency('threads')

subdir('protos')
subdir('lib')
subdir('keeper')
subdir('guest')
foreach service : ['api', 'credential', 'network', 'template', 'vm', 'volume']
  subdir('services' / service)
endforeach
subdir('cli')
subdir('deploy')
subdir('bench')
if get_option('tests')
  subdir('tests/unit')
endif
if get_option('tests') or get_option('fuzz')
  subdir('tests/fuzz')
endif
