subdir('gen')
subdir('spraynic')
subdir('bench')
