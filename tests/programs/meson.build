add_languages('c', native: false)
ranks_exe = executable('ranks', 'ranks.c',
  dependencies: dependency('ompi-c', include_type: 'system'))

test('programs',
  executable('programs_test', 'middleware_test.cc', 'programs.cc', 'verbs_tools_test.cc',
    cpp_args: '-DSPRAYNIC_RANKS="@0@"'.format(ranks_exe.full_path()),
    dependencies: [installation_dep, json_dep]),
  suite: 'system',
  env: system_test_env,
  depends: [gen_exe, ranks_exe, spraynic_exe],
  is_parallel: false,
  timeout: 1200)
