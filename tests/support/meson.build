test_support_lib = static_library('test_support', 'process.cc',
  dependencies: [base_dep, gtest_dep])

test_support_dep = declare_dependency(
  link_with: test_support_lib,
  dependencies: [base_dep, gtest_dep])

# For suite `system`: test(..., env: system_test_env, depends: spraynic_exe).
system_test_env = environment({'SPRAYNIC_BIN': spraynic_exe.full_path()})
