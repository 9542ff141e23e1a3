# TSS's key files. They are apart from lib/tss, since they need the clock and real randomness.
keys_lib = static_library('keys', 'key_file.cc', 'key_text.cc', 'key_watcher.cc',
  dependencies: [threads_dep, tss_dep])

keys_dep = declare_dependency(link_with: keys_lib, dependencies: [threads_dep, tss_dep])
