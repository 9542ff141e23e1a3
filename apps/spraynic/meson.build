spraynic_exe = executable('spraynic',
  'main.cc',
  dependencies: [
    base_dep,
    cli11_dep,
  ],
  install: true)
