pkgconfig_dir = get_option('libdir') / 'pkgconfig'
up_to_prefix = []
foreach level : pkgconfig_dir.split('/')
  up_to_prefix += '..'
endforeach

foreach name, package : {
  'verbs': {'api': 'The verbs API', 'libs': '-libverbs'},
  'rdmacm': {'api': 'The RDMA connection manager', 'libs': '-lrdmacm -libverbs'},
  'mrc': {'api': 'The OCP MRC API', 'libs': '-lmrc -libverbs'},
}
  configure_file(
    input: 'spraynic.pc.in',
    output: 'spraynic-@0@.pc'.format(name),
    configuration: {
      'API': package['api'],
      'INCLUDEDIR': get_option('includedir'),
      'LIBDIR': private_libdir,
      'LIBS': package['libs'],
      'NAME': name,
      'UP_TO_PREFIX': '/'.join(up_to_prefix),
      'VERSION': meson.project_version(),
    },
    install_dir: pkgconfig_dir)
endforeach
