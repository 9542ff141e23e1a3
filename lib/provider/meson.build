# Built into libibverbs. It uses libfabric's headers and none of its symbols, since libfabric itself
# links libibverbs.
provider_sources = files(
  'address_vector.cc', 'atomics.cc', 'completions.cc', 'domain.cc', 'endpoint.cc', 'event_queue.cc',
  'fabric.cc', 'info.cc', 'messages.cc', 'name.cc', 'offer.cc', 'region.cc', 'reporter.cc',
  'rma.cc', 'wakeup.cc')

libfabric_dep = dependency('libfabric', version: '>= 1.17')
provider_dep = declare_dependency(
  dependencies: [endpoint_dep, libfabric_dep.partial_dependency(compile_args: true)])

# libfabric opens each file of FI_PROVIDER_PATH that has such a name.
provider_name = 'libspraynic-fi.so'
install_symlink(provider_name, pointing_to: 'libibverbs.so.1', install_dir: private_libdir)
