test('gen_parts',
  executable('gen_parts_test', 'parts_test.cc', dependencies: [gen_core_dep, test_support_dep]),
  suite: 'unit')

test('gen',
  executable('gen_test', 'demo_test.cc', 'gen_test.cc', 'watching_test.cc',
    cpp_args: '-DSPRAYNIC_DEMO="@0@"'.format(meson.project_source_root() / 'scripts/demo'),
    dependencies: [gen_link_dep, test_support_dep]),
  suite: 'system',
  env: system_test_env,
  depends: [ethdev_module, gen_exe, spraynic_exe, switch_exe],
  timeout: 300)
