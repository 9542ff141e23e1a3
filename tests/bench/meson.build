# Not tests: scripts/bench runs these.
executable('bench', 'bench.cc', 'measures.cc', 'simulators.cc',
  dependencies: [cli11_dep, json_dep, test_support_dep])
bare_memif_exe = executable('bare_memif', 'bare_memif.cc', dependencies: [cli11_dep, ethdev_port_dep])
executable('ring_ceiling', 'ring_ceiling.cc', dependencies: [isal_dep, threads_dep])
executable('known_peers', 'known_peers.cc',
  cpp_args: '-DSPRAYNIC_PROVIDER="@0@"'.format(provider_link.full_path()),
  include_directories: root_include,
  dependencies: libfabric_dep)
executable('switch_load', 'switch_load.cc', dependencies: [ethdev_port_dep, fabric_dep])
