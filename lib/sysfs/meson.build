# Loaded into every program that `spraynic run` starts, so it links nothing but libc. A sanitizer
# would add its runtime.
sysfs_redirect_lib = shared_module('spraynic-sysfs', 'redirect.cc',
  include_directories: root_include,
  override_options: ['b_sanitize=none', 'cpp_eh=none'],
  install: true,
  install_dir: private_libdir)

sysfs_tree_lib = static_library('sysfs_tree', 'tree.cc', dependencies: local_driver_dep)

sysfs_tree_dep = declare_dependency(link_with: sysfs_tree_lib, dependencies: local_driver_dep)
