subdir('common')
subdir('ctl')
subdir('examples')
subdir('gen')
subdir('sim')
subdir('spraynic')
subdir('switch')
subdir('wireshark')

subdir('manual')  # After the commands that it describes.
