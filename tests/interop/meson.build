add_languages('c', native: false)
# Linked to the system's libraries, so that it runs on Soft-RoCE as well as under `spraynic run`.
operations_exe = executable('operations', 'operations.c',
  dependencies: [dependency('libibverbs'), dependency('librdmacm')])

test('interop',
  executable('interop_test',
    'frames_test.cc', 'guest.cc', 'namespaces_test.cc', 'pci_test.cc', 'place.cc',
    'soft_roce_test.cc', 'usid_test.cc',
    cpp_args: [
      '-DSPRAYNIC_INTEROP_SOURCE="@0@"'.format(meson.current_source_dir()),
      '-DSPRAYNIC_INTEROP_BUILD="@0@"'.format(meson.current_build_dir()),
    ],
    dependencies: [json_dep, test_support_dep]),
  suite: 'system',
  env: system_test_env,
  depends: [gen_exe, operations_exe, spraynic_exe, switch_exe],
  is_parallel: false,
  timeout: 1200)
