runtime_lib = static_library('runtime',
  'alarm.cc', 'crowding.cc', 'device.cc', 'light_mutex.cc',
  dependencies: [nic_dep, threads_dep])

runtime_dep = declare_dependency(link_with: runtime_lib, dependencies: [nic_dep, threads_dep])

options_lib = static_library('options',
  'option_values.cc', 'options.cc',
  dependencies: nic_dep)

options_dep = declare_dependency(link_with: options_lib, dependencies: nic_dep)

process_device_lib = static_library('process_device',
  'counter_json.cc', 'counter_page.cc', 'inspector.cc', 'precheck.cc', 'process_device.cc',
  dependencies: [control_dep, json_dep, keys_dep, local_driver_dep, port_spec_dep, runtime_dep])

process_device_dep = declare_dependency(
  link_with: process_device_lib,
  dependencies: [capture_dep, control_dep, ethdev_loader_dep, keys_dep, options_dep, runtime_dep])
