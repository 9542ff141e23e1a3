test('fabric',
  executable('fabric_test', 'forwarder_test.cc', 'kinds_test.cc', 'topology_test.cc',
    dependencies: [fabric_dep, test_support_dep]),
  suite: 'unit')

test('fabric_command',
  executable('fabric_command_test', 'fabric_command_test.cc', 'kinds_command_test.cc',
    dependencies: [json_dep, local_driver_dep, test_support_dep]),
  suite: 'system', env: system_test_env, depends: [gen_exe, sim_exe, spraynic_exe, switch_exe])
