# Apart, for the fuzzers.
ctl_text_dep = declare_dependency(
  link_with: static_library('ctl_text', 'text.cc',
    override_options: ['optimization=1'],
    dependencies: [control_dep, options_dep]),
  dependencies: [control_dep, options_dep])

ctl_exe = executable('spraynic-ctl',
  'changes.cc', 'controller.cc', 'main.cc', 'reports.cc',
  override_options: ['optimization=1'],
  dependencies: [ctl_text_dep, device_flags_dep, json_dep, verbs_dep],
  install: true,
  install_dir: private_libdir,
  install_rpath: '$ORIGIN')
