# Not tests: scripts/bench runs these.
executable('bench',
  'bench.cc', 'cross.cc', 'grid.cc', 'launch.cc', 'middleware_measures.cc', 'network.cc',
  'placing.cc', 'plots.cc', 'report.cc', 'simulators.cc', 'switch_measures.cc', 'targets.cc',
  'verbs_measures.cc', 'yardsticks.cc',
  # It only starts other programs.
  cpp_args: '-O0',
  link_with: test_support_lib,
  dependencies: [base_dep, cli11_dep, json_dep, threads_dep])
foreach name : ['setup_calls', 'streams']
  executable(name, name + '.cc', include_directories: root_include, dependencies: verbs_dep)
endforeach
add_languages('c', native: false)
executable('allreduce', 'allreduce.c', dependencies: dependency('ompi-c', include_type: 'system'))
bare_memif_exe = executable('bare_memif', 'bare_memif.cc', dependencies: [cli11_dep, ethdev_port_dep])
executable('ring_ceiling', 'ring_ceiling.cc', dependencies: [isal_dep, local_driver_dep, threads_dep])
foreach name : ['fabric_access', 'known_peers']
  executable(name, name + '.cc',
    cpp_args: '-DSPRAYNIC_PROVIDER="@0@"'.format(provider_link.full_path()),
    include_directories: root_include,
    dependencies: libfabric_dep)
endforeach
executable('switch_load', 'switch_load.cc', dependencies: [ethdev_port_dep, fabric_dep])
