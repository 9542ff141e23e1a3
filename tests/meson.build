# Optimising test code further only makes it slower to build.
test_args = get_option('optimization') == '0' ? [] : ['-O1']
if get_option('fuzzers')
  test_args = ['-O0', '-fno-sanitize-coverage=' + coverage_kinds]
endif
gtest_dep = declare_dependency(
  compile_args: test_args,
  dependencies: [dependency('gtest_main'), dependency('gmock')])

# Suite `unit` needs no other program and runs again under the sanitizers. Suite `system` starts
# the built commands.
subdir('support')
subdir('layers')
subdir('bench')
subdir('base')
subdir('wire')
subdir('neighbor')
subdir('fabric')
subdir('drivers')
subdir('transport')
subdir('mrc')
subdir('nic')
subdir('uet')
subdir('workload')
subdir('sim')
subdir('endpoint')
subdir('runtime')
subdir('verbs')
subdir('provider')
subdir('threads')
subdir('cli')
subdir('programs')
subdir('pyverbs')
subdir('cm')
subdir('soak')
subdir('capture')
subdir('tss')
subdir('ethdev')
subdir('gen')
subdir('sim_cli')
subdir('switch')
subdir('libmrc')
subdir('security')
subdir('interop')
subdir('fuzz')
