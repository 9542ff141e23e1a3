pcap_dep = dependency('libpcap')

capture_module = shared_module('spraynic-capture',
  'capturing_driver.cc', 'pcap_writer.cc',
  name_prefix: '',
  dependencies: [driver_dep, pcap_dep],
  install: true,
  install_dir: private_libdir)

capture_lib = static_library('capture', 'capture.cc',
  dependencies: module_dep,
  link_depends: capture_module)

capture_dep = declare_dependency(link_with: capture_lib, dependencies: module_dep)
