test_support_dep = declare_dependency(dependencies: [base_dep, gtest_dep])
