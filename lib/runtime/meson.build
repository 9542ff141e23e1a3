runtime_lib = static_library('runtime',
  'device.cc',
  dependencies: [nic_dep, threads_dep])

runtime_dep = declare_dependency(link_with: runtime_lib, dependencies: [nic_dep, threads_dep])

options_lib = static_library('options',
  'option_values.cc', 'options.cc',
  dependencies: nic_dep)

options_dep = declare_dependency(link_with: options_lib, dependencies: nic_dep)
