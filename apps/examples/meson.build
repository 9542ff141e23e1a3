add_languages('c', native: false)

foreach name : ['mrc_write', 'verbs_send']
  executable(name, name + '.c', dependencies: verbs_dep)
  # Installed as source, to be built the way that a user's program is.
  install_data(name + '.c', install_dir: get_option('datadir') / 'spraynic/examples')
endforeach
