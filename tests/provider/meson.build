test('provider',
  executable('provider_test', 'provider_test.cc',
    cpp_args: '-DSPRAYNIC_PROVIDER="@0@"'.format(provider_link.full_path()),
    dependencies: [libfabric_dep, local_driver_dep, test_support_dep, verbs_dep]),
  suite: 'unit',
  depends: provider_link,
  timeout: 120)
