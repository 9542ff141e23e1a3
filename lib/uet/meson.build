uet_lib = static_library('uet',
  'access.cc', 'acknowledger.cc', 'atomics.cc', 'ccc.cc', 'channel.cc', 'connection.cc',
  'credit_issuer.cc', 'directory.cc', 'engine.cc', 'executor.cc', 'flow.cc', 'message_queue.cc',
  'path_control.cc',
  'path_selector.cc', 'pdc.cc', 'pdc_receive.cc', 'pdc_table.cc', 'qp_flow.cc', 'qp_resource.cc',
  'read_replies.cc', 'receiver.cc', 'receiver_runs.cc', 'sender.cc', 'sender_control.cc',
  'sender_feedback.cc', 'sender_nacks.cc', 'sender_send.cc', 'stateless.cc',
  dependencies: transport_dep)

uet_dep = declare_dependency(link_with: uet_lib, dependencies: transport_dep)
