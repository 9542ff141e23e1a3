driver_dep = declare_dependency(dependencies: wire_dep)

install_path_args = [
  '-DSPRAYNIC_BINDIR="@0@"'.format(get_option('prefix') / get_option('bindir')),
  '-DSPRAYNIC_PRIVATE_LIBDIR="@0@"'.format(get_option('prefix') / private_libdir),
]

module_lib = static_library('module', 'module.cc',
  cpp_args: install_path_args,
  dependencies: base_dep)
module_dep = declare_dependency(link_with: module_lib, dependencies: driver_dep)
