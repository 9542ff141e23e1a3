public_dep = declare_dependency(
  include_directories: include_directories('.'),
  dependencies: verbs_headers_dep)

# The MRC headers too are kept out of the search path, where they could hide a vendor's.
install_headers(
  'mrc.h', 'mrc_api_ver.h', 'mrc_ctl.h', 'mrc_ctl_api_ver.h',
  'spraynic/fi_ext_spraynic.h', 'spraynic/mrc_extensions.h', 'spraynic/spraynic.h',
  subdir: 'spraynic')
