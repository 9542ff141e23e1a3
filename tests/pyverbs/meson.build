test('pyverbs',
  executable('pyverbs_test', 'pyverbs_test.cc',
    cpp_args: '-DSPRAYNIC_PYVERBS_SUITE="@0@"'.format(meson.current_source_dir() / 'suite.py'),
    dependencies: installation_dep),
  suite: 'system',
  env: system_test_env,
  depends: spraynic_exe,
  is_parallel: false,
  timeout: 540)
