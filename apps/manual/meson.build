# Man pages and shell completion, written from what the built commands print for --help.
commands = [spraynic_exe, ctl_exe, gen_exe, sim_exe, switch_exe]
read_help = [
  find_program('awk'), '-v', 'program=' + spraynic_exe.full_path(), '-f', files('help.awk'),
]

manual = [
  custom_target('man_pages',
    input: 'man.awk',
    output: 'man1',
    command: [
      read_help, '-f', '@INPUT@', '-v', 'directory=@OUTPUT@',
      '-v', 'version=' + meson.project_version(),
    ],
    depends: commands,
    install: true,
    install_dir: get_option('mandir')),
  custom_target('bash_completion',
    input: ['bash.awk', 'completion.bash'],
    output: 'spraynic',
    command: [read_help, '-f', '@INPUT0@', '-v', 'logic=@INPUT1@'],
    capture: true,
    depends: commands,
    install: true,
    install_dir: get_option('datadir') / 'bash-completion/completions'),
  custom_target('zsh_completion',
    input: 'zsh.awk',
    output: '_spraynic',
    command: [read_help, '-f', '@INPUT@'],
    capture: true,
    depends: commands,
    install: true,
    install_dir: get_option('datadir') / 'zsh/site-functions'),
]

# All that is installed: the commands depend on the libraries and modules that they load.
alias_target('product', manual)
