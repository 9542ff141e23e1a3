workload_lib = static_library('workload', 'summary.cc', 'workload.cc',
  dependencies: base_dep)

workload_dep = declare_dependency(link_with: workload_lib, dependencies: base_dep)
