soak_test = executable('soak_test',
  'footprint.cc', 'full_test.cc', 'kill_test.cc', 'peer.cc', 'soak_test.cc', 'stream.cc',
  'tracer.cc',
  dependencies: [process_device_dep, rdmacm_dep, sysfs_tree_dep, test_support_dep])

test('soak', soak_test, suite: 'system', is_parallel: false, timeout: 300)
