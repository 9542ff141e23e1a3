crypto_dep = dependency('libcrypto', version: '>= 3.0')

# All that needs OpenSSL. Programs reach it through the module, and only when they are given keys.
tss_crypto_lib = static_library('tss_crypto',
  'association.cc', 'cipher.cc', 'packet_protection.cc', 'replay_filter.cc',
  dependencies: [crypto_dep, wire_dep])

tss_crypto_dep = declare_dependency(link_with: tss_crypto_lib, dependencies: [crypto_dep, wire_dep])

tss_module = shared_module('spraynic-tss', 'module.cc',
  name_prefix: '',
  dependencies: tss_crypto_dep,
  install: true,
  install_dir: private_libdir)

tss_lib = static_library('tss', 'crypto.cc',
  dependencies: module_dep,
  link_depends: tss_module)

tss_dep = declare_dependency(link_with: tss_lib, dependencies: module_dep)
