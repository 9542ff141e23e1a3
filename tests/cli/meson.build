system_verbs = dependency('libibverbs').get_variable('libdir') / 'libibverbs.so.1'

# For installation.h, which runs `meson install`. The manual is built after all else that it needs.
installation_dep = declare_dependency(
  sources: manual,
  compile_args: [
    '-DSPRAYNIC_BUILD_DIR="@0@"'.format(meson.project_build_root()),
    '-DSPRAYNIC_LIBDIR="@0@"'.format(get_option('libdir')),
    '-DSPRAYNIC_PREFIX="@0@"'.format(get_option('prefix')),
    '-DSPRAYNIC_SOURCE_DIR="@0@"'.format(meson.project_source_root()),
  ],
  dependencies: test_support_dep)

test('cli',
  executable('cli_test',
    'package_test.cc', 'perftest_test.cc', 'run_test.cc',
    cpp_args: [
      '-DSPRAYNIC_SYSTEM_VERBS="@0@"'.format(system_verbs),
    ],
    dependencies: [installation_dep, json_dep]),
  suite: 'system',
  env: system_test_env,
  is_parallel: false,
  timeout: 600)

foreach name : ['docs', 'manual']
  test(name, find_program(name + '_test.py'),
    suite: 'system',
    env: {
      'SPRAYNIC_BIN': spraynic_exe.full_path(),
      'SPRAYNIC_MANUAL': meson.project_build_root() / 'apps/manual',
    },
    depends: manual,
    timeout: 120)
endforeach
