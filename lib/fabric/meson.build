fabric_lib = static_library('fabric',
  'fabric_state.cc', 'forwarder.cc', 'frame_view.cc', 'host_ports.cc', 'impairer.cc',
  'part_names.cc', 'settings.cc', 'spec_file.cc', 'topology.cc',
  dependencies: [wire_dep, dependency('tomlplusplus')])

fabric_dep = declare_dependency(link_with: fabric_lib, dependencies: wire_dep)
