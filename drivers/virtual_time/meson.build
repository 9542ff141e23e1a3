virtual_time_lib = static_library('virtual_time',
  'calendar.cc', 'lossless.cc', 'packet_store.cc', 'virtual_host.cc', 'virtual_network.cc',
  dependencies: [driver_dep, fabric_dep])

virtual_time_dep = declare_dependency(
  link_with: virtual_time_lib,
  dependencies: [driver_dep, fabric_dep])
