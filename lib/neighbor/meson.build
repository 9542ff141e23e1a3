neighbor_lib = static_library('neighbor',
  'messages.cc', 'neighbor_table.cc', 'next_hops.cc',
  dependencies: wire_dep)

neighbor_dep = declare_dependency(link_with: neighbor_lib, dependencies: wire_dep)
