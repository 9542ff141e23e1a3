transport_lib = static_library('transport',
  'ev_set.cc', 'ev_survey.cc', 'node.cc', 'nscc.cc', 'out_of_order_tracker.cc', 'path_map.cc',
  'path_table.cc', 'recovery.cc', 'reorder_pool.cc', 'retransmitter.cc', 'retry_timer.cc',
  'scheduler.cc', 'timer_heap.cc',
  dependencies: [driver_dep, rdma_dep])

transport_dep = declare_dependency(link_with: transport_lib, dependencies: [driver_dep, rdma_dep])
