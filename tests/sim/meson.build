sim_test = executable('sim_test', 'agreement_test.cc', 'published_test.cc', 'simulation_test.cc',
  dependencies: [sim_dep, test_support_dep])

test('sim', sim_test, args: '--gtest_filter=Simulation.*', suite: 'unit', timeout: 600)
# Millions of packets are too many for the sanitizers.
test('sim-agreement', sim_test, args: '--gtest_filter=-Simulation.*', suite: 'system', timeout: 600)
