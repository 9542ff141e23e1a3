test('programs',
  executable('programs_test', 'middleware_test.cc', 'programs.cc', 'verbs_tools_test.cc',
    cpp_args: '-DSPRAYNIC_MPI_SOURCE="@0@"'.format(meson.current_source_dir() / 'ranks.c'),
    dependencies: [installation_dep, json_dep]),
  suite: 'system',
  env: system_test_env,
  depends: [gen_exe, spraynic_exe],
  is_parallel: false,
  timeout: 1200)
