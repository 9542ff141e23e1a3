ethdev_peer = executable('ethdev_peer', 'peer.cc',
  dependencies: [ethdev_loader_dep, test_support_dep])

test('ethdev',
  executable('ethdev_test', 'ethdev_test.cc', dependencies: [ethdev_loader_dep, test_support_dep]),
  env: {'ETHDEV_PEER': ethdev_peer.full_path(), 'BARE_MEMIF': bare_memif_exe.full_path()},
  depends: [ethdev_peer, bare_memif_exe],
  suite: 'system',
  timeout: 300)
