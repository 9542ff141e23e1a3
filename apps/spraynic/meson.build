spraynic_exe = executable('spraynic',
  'decode_command.cc', 'frame_fields.cc', 'uet_fields.cc',
  'keys_command.cc',
  'main.cc',
  'separate_programs.cc',
  'install_paths.cc', 'program_environment.cc', 'run_command.cc', 'stat_command.cc',
  'fabric_command.cc', 'fabric_report.cc',
  cpp_args: install_path_args,
  # Nothing here is hot, and CLI11 is slow to optimise.
  override_options: ['optimization=1'],
  link_depends: [rdmacm_lib, sysfs_redirect_lib, verbs_lib],
  dependencies: [
    device_flags_dep, process_device_dep, sysfs_tree_dep,
    base_dep,
    cli11_dep,
    local_driver_dep,
    json_dep, pcap_dep, wire_dep,
  ],
  install: true)
