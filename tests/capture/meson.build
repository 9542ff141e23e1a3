test('capture',
  executable('capture_test', 'capture_test.cc',
    dependencies: [capture_dep, json_dep, test_support_dep]),
  env: system_test_env,
  depends: spraynic_exe,
  suite: 'system',
  timeout: 120)
