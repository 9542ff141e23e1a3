test('drivers',
  executable('drivers_test',
    'courier_test.cc', 'emulated_fabric_test.cc', 'local_driver_test.cc', 'streaming_test.cc',
    'virtual_network_test.cc',
    dependencies: [local_driver_dep, test_support_dep, threads_dep, virtual_time_dep]),
  suite: 'unit', timeout: 120)
