wire_lib = static_library('wire',
  'address.cc', 'cm_message.cc', 'envelope.cc', 'envelope_writer.cc', 'frame.cc',
  'icrc.cc', 'infiniband.cc', 'ip_prefix.cc', 'mrc_packet.cc', 'payload_crc.cc',
  'roce_packet.cc', 'uet_names.cc', 'uet_packet.cc',
  dependencies: [base_dep, isal_dep])

wire_dep = declare_dependency(link_with: wire_lib, dependencies: [base_dep, isal_dep])
