subdir('common')
subdir('gen')
subdir('spraynic')
subdir('bench')
