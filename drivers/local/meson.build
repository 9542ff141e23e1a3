local_driver_lib = static_library('local_driver',
  'courier.cc', 'delay_line.cc', 'doorbell.cc', 'fabric_directory.cc', 'file_locks.cc', 'inbox.cc',
  'local_driver.cc', 'local_fabric.cc', 'membership.cc', 'outbox.cc', 'owned_file.cc',
  'ring_files.cc', 'shared_file.cc', 'streaming.cc', 'switch_end.cc',
  dependencies: [driver_dep, fabric_dep])

local_driver_dep = declare_dependency(
  link_with: local_driver_lib,
  dependencies: [driver_dep, fabric_dep])
