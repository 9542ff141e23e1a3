project('spraynic', 'cpp',
  version: '0.2.0',
  license: 'BSD-3-Clause',
  meson_version: '>= 1.0',
  default_options: [
    'cpp_std=c++20', 'buildtype=release', 'warning_level=2', 'werror=true',
    # Most of a build goes on parsing the same headers, which this does once for many files.
    'unity=on', 'unity_size=16',
  ])

cpp = meson.get_compiler('cpp')
add_project_arguments(
  '-Wshadow', '-Wnon-virtual-dtor', '-Wno-missing-field-initializers',
  # Merging neighbouring fields into one wide load stalls when they were just stored one by one.
  '-fno-tree-slp-vectorize',
  '-fvisibility=hidden', '-fvisibility-inlines-hidden',
  '-DSPRAYNIC_VERSION="@0@"'.format(meson.project_version()),
  language: 'cpp')

# The cheapest of what libFuzzer can steer by, since the unit tests run in the same build.
coverage_kinds = 'inline-8bit-counters,pc-table'
if get_option('fuzzers')
  assert(cpp.get_id() == 'clang', 'the fuzzers need a build directory that was set up with Clang')
  add_project_arguments('-fsanitize-coverage=' + coverage_kinds, language: 'cpp')
endif

absl_dep = declare_dependency(dependencies: [
  dependency('absl_flat_hash_map'),
  dependency('absl_statusor'),
  dependency('absl_str_format'),
  dependency('absl_strings'),
])
cli11_dep = dependency('CLI11')
isal_dep = dependency('libisal')
json_dep = dependency('nlohmann_json')
spdlog_dep = dependency('spdlog')
threads_dep = dependency('threads')
# Headers only: this project supplies the library behind them.
verbs_headers_dep = dependency('libibverbs').partial_dependency(compile_args: true)

# Holds the replacement libibverbs and the other parts that only `spraynic` should find.
private_libdir = get_option('libdir') / 'spraynic'

# The layers, lowest first. A folder includes only from those before it, as tests/layers checks.
subdir('include')
subdir('lib/base')

# Protocol and forwarding code: no DPDK, no clock and no ambient randomness.
subdir('lib/wire')
subdir('lib/neighbor')
subdir('lib/fabric')
subdir('lib/cm')
subdir('drivers')  # What a driver is. Each driver is a layer of its own.
subdir('lib/rdma')
subdir('lib/transport')
subdir('lib/mrc')
subdir('lib/roce')
subdir('lib/uet')
subdir('lib/tss')
subdir('lib/nic')
subdir('lib/endpoint')
subdir('lib/workload')
subdir('drivers/virtual_time')
subdir('lib/sim')

# What runs that code in real time.
subdir('lib/keys')
subdir('drivers/local')
subdir('drivers/ethdev')
subdir('drivers/capture')
subdir('lib/control')
subdir('lib/runtime')
subdir('lib/sysfs')

# What programs call, and the commands.
subdir('lib/verbs')
subdir('lib/libmrc')
subdir('lib/provider')
subdir('lib/libibverbs')
subdir('lib/rdmacm')
subdir('lib/pkgconfig')
subdir('apps')
subdir('docs')
if get_option('tests')
  subdir('tests')
endif
