rdmacm_version_script = meson.current_source_dir() / 'librdmacm.map'

rdmacm_lib = shared_library('rdmacm',
  'calls.cc', 'endpoints.cc', 'event_channel.cc', 'id.cc', 'id_address.cc', 'id_connection.cc',
  'id_qp.cc', 'management_qp.cc', 'network.cc', 'port_table.cc', 'queues.cc', 'rsockets.cc',
  'service.cc',
  soversion: '1',
  # The version script decides what is exported.
  cpp_args: '-fvisibility=default',
  # Never unloaded, because its thread may still be running.
  link_args: ['-Wl,--version-script=' + rdmacm_version_script, '-Wl,-z,nodelete'],
  link_depends: rdmacm_version_script,
  dependencies: [cm_dep, local_driver_dep, options_dep, threads_dep, verbs_dep],
  install: true,
  install_dir: private_libdir,
  install_rpath: '$ORIGIN')

rdmacm_dep = declare_dependency(link_with: rdmacm_lib, dependencies: [rdmacm_headers_dep, verbs_dep])
