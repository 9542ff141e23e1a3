
bare_memif_exe = executable('bare_memif', 'bare_memif.cc',
  dependencies: [ethdev_port_dep, cli11_dep])
