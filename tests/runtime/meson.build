test('runtime',
  executable('runtime_test', 'alarm_test.cc', 'device_test.cc', 'runtime_test.cc',
    cpp_args: '-DSPRAYNIC_DOCS="@0@"'.format(meson.project_source_root() / 'docs'),
    dependencies: [process_device_dep, test_support_dep]),
  suite: 'unit')
