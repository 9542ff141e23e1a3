spraynic_exe = executable('spraynic',
  'decode_command.cc', 'frame_fields.cc',
  'main.cc',
  'fabric_command.cc', 'fabric_report.cc',
  dependencies: [
    base_dep,
    cli11_dep,
    local_driver_dep,
    json_dep, pcap_dep, wire_dep,
  ],
  install: true)
