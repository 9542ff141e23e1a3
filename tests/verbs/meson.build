test('verbs',
  executable('verbs_test', 'operations_test.cc', 'verbs_test.cc',
    dependencies: [verbs_dep, process_device_dep, test_support_dep]),
  suite: 'unit',
  timeout: 120)

# Too large to run again under the sanitizers.
test('limits',
  executable('limits_test', 'limits_test.cc',
    dependencies: [verbs_dep, local_driver_dep, test_support_dep]),
  suite: 'system',
  timeout: 300)
