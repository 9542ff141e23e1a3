roce_lib = static_library('roce',
  'assembler.cc', 'channel.cc', 'connection.cc', 'datagram_connection.cc', 'dcqcn.cc',
  'requester.cc', 'requests.cc', 'responder.cc', 'unreliable_connection.cc',
  dependencies: transport_dep)

roce_dep = declare_dependency(link_with: roce_lib, dependencies: transport_dep)
