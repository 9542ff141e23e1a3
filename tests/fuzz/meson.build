# Headers hold parsers too, so the fuzzers are covered like the product.
fuzz_args = get_option('fuzzers') ? ['-O1', '-fsanitize-coverage=' + coverage_kinds] : []

fuzz_support_lib = static_library('fuzz_support',
  'exchange.cc', 'party.cc', 'repair.cc', 'script.cc', 'target.cc',
  cpp_args: '-O1',
  build_by_default: false,
  dependencies: [cluster_dep, endpoint_dep])
fuzz_support_dep = declare_dependency(
  link_with: fuzz_support_lib,
  dependencies: [cluster_dep, endpoint_dep])

usable_dep = declare_dependency(
  link_with: static_library('usable', 'usable.cc',
    cpp_args: '-O1',
    build_by_default: false,
    dependencies: [sim_core_dep, test_support_dep]))

fuzzers = {
  'cm': {'runs': 10000, 'dependencies': cm_dep},
  'connections': {'runs': 10000, 'dependencies': []},
  'files': {'runs': 30000, 'dependencies': [keys_dep, sim_core_dep, switch_core_dep, usable_dep]},
  'frames': {'runs': 50000, 'dependencies': [frame_fields_dep, tss_crypto_dep]},
  'specs': {
    'runs': 30000,
    'dependencies': [
      ctl_text_dep, gen_core_dep, port_spec_dep, sim_core_dep, switch_core_dep, usable_dep,
    ],
  },
  'switch': {'runs': 30000, 'dependencies': switch_core_dep},
}

# Other compilers' builds only list the sources, for clang-tidy.
foreach name, fuzzer : fuzzers
  fuzzer_exe = executable(name + '_fuzzer', name + '_fuzzer.cc',
    build_by_default: get_option('fuzzers'),
    cpp_args: fuzz_args,
    link_args: '-fsanitize=fuzzer',
    dependencies: [fuzz_support_dep, fuzzer['dependencies']])
  if get_option('fuzzers')
    test(name + '_fuzzer', fuzzer_exe,
      args: ['-seed=1', '-reload=0', '-runs=@0@'.format(fuzzer['runs'])],
      suite: 'fuzz',
      timeout: 300)
  endif
endforeach
