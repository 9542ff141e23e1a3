test('wire',
  executable('wire_test',
    'crc_test.cc', 'envelope_pattern_test.cc', 'mrc_packet_test.cc', 'uet_packet_test.cc',
    dependencies: [test_support_dep, wire_dep]),
  suite: 'unit')
