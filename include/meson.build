public_dep = declare_dependency(
  include_directories: include_directories('.'),
  dependencies: verbs_headers_dep)

install_headers('spraynic/spraynic.h', subdir: 'spraynic')
