test('cm',
  executable('cm_test', 'agent_test.cc', 'api_test.cc', 'message_test.cc',
    dependencies: [cm_dep, rdmacm_dep, test_support_dep]),
  suite: 'unit',
  timeout: 120)

system_rdmacm = dependency('librdmacm').get_variable('libdir') / 'librdmacm.so.1'

test('cm_programs',
  executable('cm_programs_test', 'programs_test.cc',
    cpp_args: '-DSPRAYNIC_SYSTEM_RDMACM="@0@"'.format(system_rdmacm),
    dependencies: [installation_dep, json_dep, verbs_headers_dep, wire_dep]),
  suite: 'system',
  env: system_test_env,
  depends: [gen_exe, spraynic_exe],
  is_parallel: false,
  timeout: 300)
