gen_core_lib = static_library('gen_core', 'pattern.cc', 'traffic.cc',
  dependencies: workload_dep)

# The parts that need no device.
gen_core_dep = declare_dependency(link_with: gen_core_lib, dependencies: workload_dep)

gen_link_lib = static_library('gen_link', 'channel.cc', 'device.cc', 'endpoint.cc',
  dependencies: [gen_core_dep, json_dep, public_dep])

# Enough to play one end of a run.
gen_link_dep = declare_dependency(
  link_with: gen_link_lib,
  dependencies: [gen_core_dep, json_dep, verbs_dep])

# Apart, since it is on the NIC itself and the rest is on verbs, and each has its own Device.
gen_flows_lib = static_library('gen_flows',
  'flows/crew.cc', 'flows/host.cc', 'flows/pairs.cc', 'flows/plan.cc', 'flows/progress.cc',
  'flows/ranks.cc', 'flows/results.cc', 'flows/run.cc',
  dependencies: [gen_core_dep, json_dep, process_device_dep])

gen_exe = executable('spraynic-gen',
  'cores.cc', 'generator.cc', 'main.cc', 'options.cc', 'receiver.cc', 'report.cc',
  'sender.cc', 'server.cc', 'shell.cc',
  link_with: gen_flows_lib,
  dependencies: [device_flags_dep, gen_link_dep, prompt_dep],
  install: true,
  install_dir: private_libdir,
  install_rpath: '$ORIGIN')
