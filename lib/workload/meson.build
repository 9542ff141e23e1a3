workload_lib = static_library('workload',
  'builder.cc', 'collectives.cc', 'matrix.cc', 'placement.cc', 'quantity.cc', 'streams.cc',
  'summary.cc', 'traffic_spec.cc', 'workload.cc',
  dependencies: base_dep)

workload_dep = declare_dependency(link_with: workload_lib, dependencies: base_dep)
