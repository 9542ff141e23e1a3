cluster_dep = declare_dependency(
  link_with: static_library('cluster', 'cluster.cc',
    cpp_args: '-O1',
    dependencies: [nic_dep, test_support_dep, virtual_time_dep]),
  dependencies: [nic_dep, test_support_dep, virtual_time_dep])

test('nic',
  executable('nic_test',
    'fault_test.cc', 'pace_test.cc', 'roce_test.cc', 'run_test.cc', 'scenario_test.cc',
    'uet_test.cc',
    dependencies: cluster_dep),
  suite: 'unit',
  timeout: 600)
