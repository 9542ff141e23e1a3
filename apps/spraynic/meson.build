# Apart, for the fuzzers.
frame_fields_dep = declare_dependency(
  link_with: static_library('frame_fields', 'frame_fields.cc', 'uet_fields.cc',
    override_options: ['optimization=1'],
    dependencies: [json_dep, wire_dep]),
  dependencies: [json_dep, wire_dep])

spraynic_exe = executable('spraynic',
  'decode_command.cc',
  'keys_command.cc',
  'main.cc',
  'separate_programs.cc',
  'install_paths.cc', 'program_environment.cc', 'run_command.cc',
  'stat.cc', 'watching_commands.cc',
  'doctor/doctor.cc', 'doctor/machine.cc', 'doctor/ports.cc', 'doctor/software.cc',
  'top/fabrics.cc', 'top/screen.cc', 'top/switches.cc', 'top/table.cc', 'top/tabulate.cc',
  'top/top.cc', 'top/watch.cc',
  'fabric_command.cc', 'fabric_report.cc',
  cpp_args: install_path_args,
  # Nothing here is hot, and CLI11 is slow to optimise.
  override_options: ['optimization=1'],
  link_depends: [provider_link, rdmacm_lib, sysfs_redirect_lib, verbs_lib],
  dependencies: [
    device_flags_dep, process_device_dep, sysfs_tree_dep,
    base_dep,
    dependency('absl_time'),
    dependency('ncurses', include_type: 'system'),
    cli11_dep,
    local_driver_dep,
    frame_fields_dep, pcap_dep,
  ],
  install: true)
