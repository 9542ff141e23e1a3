test('layers', find_program('check_test.py'), suite: 'system')
