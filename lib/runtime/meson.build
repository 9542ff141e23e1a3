runtime_lib = static_library('runtime',
  'device.cc',
  dependencies: [nic_dep, threads_dep])

runtime_dep = declare_dependency(link_with: runtime_lib, dependencies: [nic_dep, threads_dep])
