wireshark_dissector = meson.current_source_dir() / 'spraynic.lua'

install_data(wireshark_dissector, install_dir: get_option('datadir') / 'spraynic')
