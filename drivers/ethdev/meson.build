dpdk_dep = dependency('libdpdk', version: '>= 22.11', include_type: 'system')
xdp_deps = [dependency('libbpf'), dependency('libxdp')]

# memif_control.h explains why this PMD is linked, although no symbol of it is used.
memif_link_args = ['-Wl,--push-state,--no-as-needed,-lrte_net_memif,--pop-state']

# What can be said of a port without DPDK, for programs that must not load it.
port_spec_dep = declare_dependency(
  link_with: static_library('port_spec',
    'address_plan.cc', 'interfaces.cc', 'port_checks.cc', 'port_spec.cc',
    dependencies: [driver_dep, fabric_dep]),
  dependencies: [driver_dep, fabric_dep])

ethdev_port_lib = static_library('ethdev_port',
  'bpf_assembler.cc', 'descriptors.cc', 'devargs.cc', 'eal.cc', 'frame_chains.cc', 'mbuf_pool.cc',
  'memif_control.cc', 'port.cc', 'port_config.cc', 'port_setup.cc', 'restraint.cc', 'sleeper.cc',
  'tx_queue.cc', 'xdp_hook.cc',
  # For rte_intr_fd_get, whose status differs between releases.
  cpp_args: ['-DALLOW_EXPERIMENTAL_API', '-DALLOW_INTERNAL_API'],
  dependencies: [port_spec_dep, dpdk_dep, xdp_deps])

# DPDK ports without the Driver, for programs that may link DPDK.
ethdev_port_dep = declare_dependency(
  link_with: ethdev_port_lib,
  link_args: memif_link_args,
  dependencies: [port_spec_dep, dpdk_dep, threads_dep])

ethdev_module = shared_module('spraynic-ethdev',
  'ethdev_driver.cc', 'exchange.cc', 'frame_filters.cc', 'host_share.cc', 'kernel_routes.cc',
  'lane.cc', 'steering.cc', 'wiring.cc',
  name_prefix: '',
  dependencies: [ethdev_port_dep, fabric_dep, neighbor_dep, xdp_deps, dependency('libmnl')],
  install: true,
  install_dir: private_libdir)

ethdev_loader_lib = static_library('ethdev_loader', 'ethdev.cc',
  dependencies: module_dep,
  link_depends: ethdev_module)

ethdev_loader_dep = declare_dependency(link_with: ethdev_loader_lib, dependencies: module_dep)
