control_lib = static_library('control',
  'editor.cc', 'ev_editor.cc', 'ev_values.cc', 'event_log.cc', 'store.cc', 'subscriber.cc',
  dependencies: [local_driver_dep, nic_dep, public_dep])

control_dep = declare_dependency(
  link_with: control_lib,
  dependencies: [local_driver_dep, nic_dep, public_dep])
