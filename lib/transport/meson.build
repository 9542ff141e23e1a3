transport_lib = static_library('transport',
  'ev_set.cc', 'nscc.cc', 'out_of_order_tracker.cc', 'path_map.cc', 'reorder_buffer.cc',
  'retransmitter.cc', 'retry_timer.cc',
  dependencies: wire_dep)

transport_dep = declare_dependency(link_with: transport_lib, dependencies: wire_dep)
