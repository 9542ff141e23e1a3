fabric_lib = static_library('fabric',
  'cabling.cc', 'clear_walker.cc', 'congestion.cc', 'fabric_state.cc', 'forwarder.cc',
  'frame_view.cc', 'host_ports.cc', 'icmp_error.cc', 'impairer.cc', 'part_names.cc',
  'route_table.cc', 'search.cc', 'settings.cc', 'settings_file.cc', 'srv6.cc', 'summary.cc',
  'switch_pipeline.cc', 'topology.cc', 'traffic_manager.cc', 'usid_shortcuts.cc',
  'drawing/rows.cc', 'drawing/svg.cc', 'drawing/text.cc',
  'topologies/clos.cc', 'topologies/clos_routing.cc', 'topologies/graph.cc',
  'topologies/graph_file.cc', 'topologies/graph_routing.cc', 'topologies/meshes.cc',
  'topologies/spec.cc', 'topologies/switch_graph.cc', 'topologies/torus.cc',
  dependencies: [neighbor_dep, dependency('tomlplusplus')])

fabric_dep = declare_dependency(link_with: fabric_lib, dependencies: neighbor_dep)
