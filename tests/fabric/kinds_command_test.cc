// One SPEC serves the local fabric, the simulator and the switch, on every kind of topology.
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <ostream>
#include <string>
#include <vector>

#include "tests/support/process.h"

namespace spraynic::testing {
namespace {

// The link is on a route between host 0 and the other host, and is not their only way.
struct KindCase {
  std::string spec;
  std::string link;
  std::string other_host;
};

std::ostream& operator<<(std::ostream& stream, const KindCase& each) { return stream << each.spec; }

class EveryKind : public ::testing::TestWithParam<KindCase> {
 protected:
  static nlohmann::json JsonOf(std::vector<std::string> words) {
    words.emplace_back("--json");
    return nlohmann::json::parse(OutputOf(Spraynic(words)));
  }

  const KindCase& case_ = GetParam();
  const std::string traffic_ = "flow:size=1MB,from=0,to=" + case_.other_host;
  const TemporaryDirectory directory_;
};

TEST_P(EveryKind, CarriesRealTrafficRoundADeadLink) {
  const auto bytes_carried = [&](const char* transport) {
    return JsonOf({"gen", "--fabric", "lab", "--transport", transport, "--traffic",
                   traffic_})["verified_bytes"];
  };
  OutputOf(Spraynic({"fabric", "create", "lab", "--topology", case_.spec}));
  EXPECT_EQ(bytes_carried("roce"), 1'000'000);
  OutputOf(Spraynic({"fabric", "down", "lab", case_.link}));
  EXPECT_EQ(bytes_carried("mrc"), 1'000'000);
  EXPECT_EQ(bytes_carried("uet"), 1'000'000);
  EXPECT_GT(JsonOf({"fabric", "show", "lab"})["counters"]["drop_down"], 0);
}

TEST_P(EveryKind, IsSimulatedWithADeadLink) {
  EXPECT_EQ(JsonOf({"sim", "--topology", case_.spec, "--traffic", traffic_, "--transport",
                    "roce"})["completed"],
            1);
  for (const char* transport : {"mrc", "uet"}) {
    const nlohmann::json run =
        JsonOf({"sim", "--topology", case_.spec, "--traffic", traffic_, "--transport", transport,
                "--fault", "down:part=" + case_.link});
    EXPECT_EQ(run["completed"], 1) << transport;
    EXPECT_GT(run["fabric_counters"]["drop_down"], 0) << transport;
  }
}

TEST_P(EveryKind, IsAcceptedByTheSwitch) {
  OutputOf(Spraynic({"switch", "--check", "--topology", case_.spec, "--port", "fabric:lab"}));
}

INSTANTIATE_TEST_SUITE_P(
    Topologies, EveryKind,
    ::testing::Values(
        KindCase{"multiplane:planes=2,radix=4", "link:leaf:0.0-spine:0.0", "7"},
        KindCase{"leaf-spine:leaves=2,oversubscription=2", "link:leaf:0-spine:0", "8"},
        KindCase{"fat-tree:k=4", "link:agg:0.0-core:0", "15"},
        KindCase{"rail-optimised:hosts=32,radix=8,rails=2", "link:spine:0.0-core:0", "17"},
        KindCase{"rail-only:hosts=16,radix=8,rails=2", "link:leaf:0.0-spine:0.0/1", "8"},
        KindCase{"hpn:segments=2,servers=4,rails=2", "link:tor:0.0.0-agg:0.0", "9"},
        KindCase{"zcube:n=4", "link:level0:0-level1:1", "5"},
        KindCase{"torus", "link:node:0.0.0-node:0.0.1", "5"},
        KindCase{"dragonfly", "link:router:0.0-router:1.3", "14"},
        KindCase{"boardfly:groups=3", "link:chip:0.0.0-chip:1.1.0", "36"}));

}  // namespace
}  // namespace spraynic::testing
