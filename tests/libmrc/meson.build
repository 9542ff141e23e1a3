test('libmrc',
  executable('libmrc_test', 'application_test.cc', 'controller_test.cc',
    dependencies: [control_dep, test_support_dep, verbs_dep]),
  suite: 'unit',
  timeout: 120)

test('libmrc_system',
  executable('libmrc_system_test', 'system_test.cc',
    dependencies: [installation_dep, json_dep]),
  suite: 'system',
  env: system_test_env,
  depends: [ctl_exe, gen_exe, spraynic_exe],
  is_parallel: false,
  timeout: 300)
