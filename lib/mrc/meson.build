mrc_lib = static_library('mrc',
  'acknowledger.cc', 'channel.cc', 'connection.cc', 'endpoint.cc', 'prober.cc', 'profiles.cc',
  'requester.cc', 'requester_feedback.cc', 'requester_send.cc', 'responder.cc',
  'responder_runs.cc', 'segmenter.cc',
  dependencies: [driver_dep, rdma_dep, transport_dep])

mrc_dep = declare_dependency(
  link_with: mrc_lib,
  dependencies: [driver_dep, rdma_dep, transport_dep])
