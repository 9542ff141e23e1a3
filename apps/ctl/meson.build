ctl_exe = executable('spraynic-ctl',
  'changes.cc', 'controller.cc', 'main.cc', 'reports.cc', 'text.cc',
  override_options: ['optimization=1'],
  dependencies: [control_dep, device_flags_dep, json_dep, options_dep, verbs_dep],
  install: true,
  install_dir: private_libdir,
  install_rpath: '$ORIGIN')
