test('verbs',
  executable('verbs_test', 'operations_test.cc', 'verbs_test.cc',
    link_with: process_device_lib,
    dependencies: [verbs_dep, local_driver_dep, test_support_dep]),
  suite: 'unit',
  timeout: 120)
