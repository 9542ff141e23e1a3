test('workload',
  executable('workload_test', 'workload_test.cc', dependencies: [test_support_dep, workload_dep]),
  suite: 'unit')
