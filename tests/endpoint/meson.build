test('endpoint',
  executable('endpoint_test', 'endpoint_test.cc', dependencies: [cluster_dep, endpoint_dep]),
  suite: 'unit',
  timeout: 600)
