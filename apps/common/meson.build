device_flags_lib = static_library('device_flags', 'device_flags.cc',
  dependencies: [cli11_dep, options_dep])

device_flags_dep = declare_dependency(
  link_with: device_flags_lib,
  dependencies: [base_dep, cli11_dep])

prompt_lib = static_library('prompt', 'command_shell.cc', 'prompt.cc',
  dependencies: [base_dep, dependency('libedit', include_type: 'system')])

prompt_dep = declare_dependency(link_with: prompt_lib, dependencies: base_dep)
