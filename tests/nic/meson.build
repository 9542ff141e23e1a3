test('nic',
  executable('nic_test', 'cluster.cc', 'fault_test.cc', 'roce_test.cc', 'scenario_test.cc', 'uet_test.cc',
    dependencies: [nic_dep, test_support_dep, virtual_time_dep]),
  suite: 'unit',
  timeout: 600)
