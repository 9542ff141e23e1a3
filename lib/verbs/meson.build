verbs_version_script = meson.current_source_dir() / 'libibverbs.map'

verbs_lib = shared_library('ibverbs',
  'address_space.cc', 'addresses.cc', 'context.cc', 'cq.cc', 'cq_cursor.cc', 'device_list.cc',
  'domains.cc', 'enumerations.cc', 'errors.cc', 'event_queue.cc', 'events.cc', 'extensions.cc',
  'memory.cc', 'placeholders.cc', 'post.cc', 'qp.cc', 'qp_request.cc', 'queries.cc',
  'send_batch.cc', 'srq.cc',
  libmrc_sources, provider_sources,
  soversion: '1',
  # The version script decides what is exported.
  cpp_args: ['-fvisibility=default', '-fno-semantic-interposition'],
  # Never unloaded, because the helper thread may still be running.
  link_args: ['-Wl,--version-script=' + verbs_version_script, '-Wl,-z,nodelete'],
  link_depends: verbs_version_script,
  dependencies: [process_device_dep, provider_dep, public_dep],
  install: true,
  install_dir: private_libdir)

verbs_dep = declare_dependency(link_with: verbs_lib, dependencies: public_dep)

provider_link = custom_target(provider_name,
  input: verbs_lib,
  output: provider_name,
  command: ['ln', '-sf', '@PLAINNAME@', '@OUTPUT@'],
  build_by_default: true)
