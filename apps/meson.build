subdir('common')
subdir('gen')
subdir('spraynic')
