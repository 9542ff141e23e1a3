test('switch',
  executable('switch_test', 'config_test.cc', 'pipeline_test.cc',
    dependencies: [switch_core_dep, test_support_dep]),
  suite: 'unit')

test('switch_command',
  executable('switch_command_test', 'switch_command_test.cc',
    dependencies: [json_dep, test_support_dep]),
  suite: 'system',
  env: system_test_env,
  depends: [ethdev_module, gen_exe, spraynic_exe, switch_exe],
  is_parallel: false,
  timeout: 300)
