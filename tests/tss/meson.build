test('tss',
  executable('tss_test', 'key_file_test.cc', 'protection_test.cc',
    dependencies: [cluster_dep, keys_dep, tss_crypto_dep]),
  suite: 'unit',
  timeout: 600)

test('tss_commands',
  executable('tss_commands_test', 'commands_test.cc',
    dependencies: [installation_dep, json_dep]),
  suite: 'system',
  env: system_test_env,
  depends: [gen_exe, spraynic_exe],
  is_parallel: false,
  timeout: 300)
