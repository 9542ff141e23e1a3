// rdma-core's own test suite, run by an ordinary user.
#include <fstream>
#include <iostream>
#include <iterator>

#include "tests/cli/installation.h"

namespace spraynic::testing {
namespace {

class Pyverbs : public InstalledTest {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists("/usr/share/doc/rdma-core/tests/run_tests.py")) {
      GTEST_SKIP() << "needs python3-pyverbs, with its files under /usr/share/doc";
    }
  }

  // Expects no failure or error, and returns how many passed.
  int Run(const std::string& options, const Words& arguments = {}) const {
    // On standard input, since that user may not be able to read the source tree.
    Command command = Installed("run " + options + " -- /usr/bin/python3 -", arguments);
    std::ifstream script(SPRAYNIC_PYVERBS_SUITE);
    command.input.assign(std::istreambuf_iterator<char>(script), {});
    const ProcessResult result = Finish(command, 4 * kPatience);
    EXPECT_EQ(result.exit_code, 0) << result;

    const size_t summary = result.out.rfind("{\"passed\": ");
    if (summary == std::string::npos) return 0;
    std::cout << "rdma-core's tests: " << result.out.substr(summary);
    return std::stoi(result.out.substr(result.out.find(' ', summary)));
  }
};

TEST_F(Pyverbs, PassesOnTheDefaultFabric) { EXPECT_GE(Run(""), 110); }

TEST_F(Pyverbs, PassesOnRoce) { EXPECT_GE(Run("--transport roce"), 110); }

TEST_F(Pyverbs, ReliableServicesPassWithLossAndReordering) {
  Succeed("fabric create lossy --loss 0.01 --reorder 0.05");
  EXPECT_GE(Run("--fabric lossy", {"_(ud|uc|udp|multicast)(_|$)"}), 90);
}

}  // namespace
}  // namespace spraynic::testing
