switch_core_lib = static_library('switch_core',
  'config.cc', 'config_sections.cc', 'layout.cc', 'layout_routes.cc', 'link_layer.cc', 'profile.cc',
  'values.cc',
  dependencies: fabric_dep)

# The parts that need no DPDK.
switch_core_dep = declare_dependency(
  link_with: switch_core_lib,
  dependencies: fabric_dep)

# It has no run path, so that DPDK finds the system's libibverbs and not the one beside this file.
switch_exe = executable('spraynic-switch',
  'dpdk_device.cc', 'fabric_device.cc', 'main.cc', 'open_devices.cc', 'record.cc', 'report.cc',
  'shell.cc', 'switch.cc', 'telemetry.cc',
  # Telemetry is experimental before DPDK 23.07.
  cpp_args: '-DALLOW_EXPERIMENTAL_API',
  dependencies: [cli11_dep, ethdev_port_dep, json_dep, local_driver_dep, prompt_dep, switch_core_dep],
  install: true,
  install_dir: private_libdir)
