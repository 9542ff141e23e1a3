root_include = include_directories('../..')

base_lib = static_library('base',
  'counters.cc', 'log.cc', 'process.cc', 'spec.cc', 'user_directory.cc',
  include_directories: root_include,
  dependencies: [absl_dep, spdlog_dep])

base_dep = declare_dependency(
  link_with: base_lib,
  include_directories: root_include,
  dependencies: absl_dep)
