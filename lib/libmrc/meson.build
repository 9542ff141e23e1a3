# Built into libibverbs. The names that MRC programs link or open are links to that library.
libmrc_sources = files(
  'context.cc', 'cq.cc', 'ev_events.cc', 'hint.cc', 'probes.cc', 'profiles.cc', 'qp.cc')

foreach name : ['libmrc.so', 'lib_mrc.so', 'libnv_mrc.so']
  install_symlink(name, pointing_to: 'libibverbs.so.1', install_dir: private_libdir)
endforeach
