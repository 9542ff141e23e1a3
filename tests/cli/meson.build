system_verbs = dependency('libibverbs').get_variable('libdir') / 'libibverbs.so.1'

# For installation.h, which runs `meson install`, so everything must have been built.
installation_dep = declare_dependency(
  compile_args: [
    '-DSPRAYNIC_BUILD_DIR="@0@"'.format(meson.project_build_root()),
    '-DSPRAYNIC_PREFIX="@0@"'.format(get_option('prefix')),
  ],
  dependencies: test_support_dep)

test('cli',
  executable('cli_test', 'perftest_test.cc', 'run_test.cc',
    cpp_args: [
      '-DSPRAYNIC_SYSTEM_VERBS="@0@"'.format(system_verbs),
    ],
    dependencies: [installation_dep, json_dep]),
  suite: 'system',
  env: system_test_env,
  depends: [gen_exe, spraynic_exe],
  is_parallel: false,
  timeout: 300)
