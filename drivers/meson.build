driver_dep = declare_dependency(dependencies: wire_dep)

subdir('capture')
subdir('ethdev')
subdir('local')
subdir('virtual_time')
