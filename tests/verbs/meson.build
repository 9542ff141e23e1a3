test('verbs',
  executable('verbs_test', 'operations_test.cc', 'verbs_test.cc',
    dependencies: [verbs_dep, process_device_dep, test_support_dep]),
  suite: 'unit',
  timeout: 120)
