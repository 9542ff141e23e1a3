test('transport',
  executable('transport_test', 'pace_test.cc', 'path_test.cc', 'rx_burst_test.cc',
    'scheduler_test.cc', 'timer_heap_test.cc', 'window_test.cc',
    dependencies: [transport_dep, gtest_dep]),
  suite: 'unit')
