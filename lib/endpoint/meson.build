endpoint_lib = static_library('endpoint',
  'initiator.cc', 'initiator_deferral.cc', 'lane.cc', 'matching.cc', 'message_endpoint.cc', 'outbound.cc', 'target.cc',
  dependencies: nic_dep)

endpoint_dep = declare_dependency(link_with: endpoint_lib, dependencies: nic_dep)
