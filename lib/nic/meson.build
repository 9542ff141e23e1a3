nic_lib = static_library('nic',
  'nic.cc', 'nic_poll.cc', 'nic_receive.cc', 'opcode_support.cc', 'qp_attributes.cc', 'queue_pair.cc',
  dependencies: [mrc_dep, roce_dep, uet_dep])

nic_dep = declare_dependency(link_with: nic_lib, dependencies: [mrc_dep, roce_dep, uet_dep])
