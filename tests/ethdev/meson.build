ethdev_peer = executable('ethdev_peer', 'peer.cc',
  dependencies: [ethdev_loader_dep, test_support_dep])

test('ethdev',
  executable('ethdev_test', 'ethdev_test.cc', 'network_test.cc',
    dependencies: [process_device_dep, test_support_dep, verbs_dep]),
  env: {
    'SPRAYNIC_BIN': spraynic_exe.full_path(),
    'ETHDEV_PEER': ethdev_peer.full_path(),
    'BARE_MEMIF': bare_memif_exe.full_path(),
  },
  depends: [bare_memif_exe, ctl_exe, ethdev_peer, gen_exe, spraynic_exe],
  suite: 'system',
  timeout: 300)
