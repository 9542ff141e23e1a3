sim_lib = static_library('sim',
  'blank_memory.cc', 'connections.cc', 'footprint.cc', 'recorder.cc', 'run.cc', 'servers.cc',
  'simulation.cc', 'station.cc', 'working_set.cc',
  dependencies: [nic_dep, virtual_time_dep, workload_dep])

sim_dep = declare_dependency(
  link_with: sim_lib,
  dependencies: [nic_dep, virtual_time_dep, workload_dep])
