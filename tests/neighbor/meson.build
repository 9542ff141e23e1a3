test('neighbor',
  executable('neighbor_test', 'neighbor_test.cc', dependencies: [neighbor_dep, test_support_dep]),
  suite: 'unit')
