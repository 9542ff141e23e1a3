test('security',
  executable('security_test', 'sockets_test.cc', 'users_test.cc', dependencies: installation_dep),
  suite: 'system',
  env: system_test_env,
  depends: [ctl_exe, gen_exe, sim_exe, spraynic_exe, switch_exe],
  timeout: 300)
