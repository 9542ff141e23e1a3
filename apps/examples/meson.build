# Installed as source, to be built the way that a user's program is.
install_data('mrc_write.c', 'verbs_send.c', install_dir: get_option('datadir') / 'spraynic/examples')
