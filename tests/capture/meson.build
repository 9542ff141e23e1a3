test('capture',
  executable('capture_test', 'capture_test.cc', 'uet_test.cc',
    cpp_args: '-DSPRAYNIC_DISSECTOR="@0@"'.format(wireshark_dissector),
    dependencies: [capture_dep, json_dep, test_support_dep]),
  env: system_test_env,
  depends: [gen_exe, spraynic_exe],
  suite: 'system',
  timeout: 300)
