threads_test = executable('threads_test',
  'cm_test.cc', 'libmrc_test.cc', 'light_mutex_test.cc', 'provider_test.cc', 'verbs_test.cc',
  cpp_args: '-DSPRAYNIC_PROVIDER="@0@"'.format(provider_link.full_path()),
  dependencies: [libfabric_dep, process_device_dep, rdmacm_dep, test_support_dep])

# librdmacm and libfabric keep the device open, so each kind of device needs a process of its own.
threads_runs = {
  'uet': ['ThreadedVerbs.*:ThreadedPollingCore.*', {'SPRAYNIC_TRANSPORT': 'uet'}],
  'mrc': ['ThreadedVerbs.*:ThreadedMrc.*', {'SPRAYNIC_TRANSPORT': 'mrc'}],
  'roce': ['ThreadedVerbs.*', {'SPRAYNIC_TRANSPORT': 'roce'}],
  'queues': ['ThreadedVerbs.*', {'SPRAYNIC_QUEUES': '2'}],
  'others': ['-ThreadedVerbs.*:ThreadedMrc.*:ThreadedPollingCore.*', {}],
}
foreach name, run : threads_runs
  test('threads_' + name, threads_test,
    args: '--gtest_filter=' + run[0],
    env: run[1],
    suite: ['unit', 'threads'],
    depends: provider_link,
    timeout: 120)
endforeach
