test('uet',
  executable('uet_test', 'network_test.cc', 'peer_test.cc', dependencies: cluster_dep),
  suite: 'unit',
  timeout: 600)
