# Verbs, libmrc and the provider in one library, so that a process has one NIC whichever it calls.
verbs_version_script = meson.current_source_dir() / 'libibverbs.map'

verbs_lib = shared_library('ibverbs',
  verbs_sources, libmrc_sources, provider_sources,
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
