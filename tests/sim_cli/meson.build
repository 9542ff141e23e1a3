test('sim_cli',
  executable('sim_cli_test', 'sim_command_test.cc',
    dependencies: [json_dep, sim_core_dep, test_support_dep]),
  suite: 'system',
  env: system_test_env,
  depends: [sim_exe, spraynic_exe],
  timeout: 300)
