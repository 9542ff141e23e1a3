test('cm',
  executable('cm_test', 'agent_test.cc', 'api_test.cc', 'message_test.cc',
    dependencies: [cm_dep, rdmacm_dep, test_support_dep]),
  suite: 'unit',
  timeout: 120)
