doc_dir = get_option('datadir') / 'doc/spraynic'

install_data('../LICENSE', '../README.md', install_dir: doc_dir)
install_subdir('.', install_dir: doc_dir / 'docs', strip_directory: true, exclude_files: 'meson.build')
