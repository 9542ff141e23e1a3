test('mrc',
  executable('mrc_test',
    'bench.cc', 'frame.cc', 'network_test.cc', 'page_test.cc', 'requester_test.cc',
    'responder_test.cc',
    cpp_args: '-DSPRAYNIC_SOURCE_DIR="@0@"'.format(meson.project_source_root()),
    dependencies: [nic_dep, isal_dep, gtest_dep]),
  suite: 'unit')
