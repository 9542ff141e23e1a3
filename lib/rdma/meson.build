rdma_lib = static_library('rdma',
  'completion_queue.cc', 'landing.cc', 'memory_table.cc', 'receive_queue.cc', 'send_queue.cc',
  dependencies: [base_dep, verbs_headers_dep])

rdma_dep = declare_dependency(link_with: rdma_lib, dependencies: [base_dep, verbs_headers_dep])
