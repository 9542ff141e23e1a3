// The same cases in htsim, the UEC's simulator.
#include <gtest/gtest.h>

#include <algorithm>

#include "tests/sim/experiment.h"

namespace spraynic::testing {
namespace {

// SRv6, IPv4, UDP, PDS, SES and the CRC, in an Ethernet frame.
constexpr uint64_t kHeaderBytes = 14 + 40 + 20 + 8 + 12 + 44 + 4;

// One link of 100 Gb/s must carry all the flows, and a packet and its ACK cross `links` links.
Nanos WireTime(uint64_t flows, uint64_t bytes, int links) {
  return flows * (bytes + (bytes + 4095) / 4096 * kHeaderBytes) * 8 / 100 +
         2 * links * kMicrosecond;
}

void ExpectAgreement(Experiment experiment, double htsim_us, Nanos wire_time) {
  const Nanos tail = experiment.Run().tail;
  EXPECT_LE(tail, 1.05 * htsim_us * kMicrosecond);
  EXPECT_GE(tail, wire_time);
}

TEST(Agreement, OneFlowAcrossPods) {
  ExpectAgreement({"fat-tree:k=4", "flow:size=2MB"}, 176.2, WireTime(1, 2'000'000, 6));
}

TEST(Agreement, IncastOf15) {
  ExpectAgreement({"fat-tree:k=4", "incast:size=2MB"}, 2479, WireTime(15, 2'000'000, 2));
}

TEST(Agreement, IncastOf127) {
  ExpectAgreement({"fat-tree:k=8", "incast:size=2MB"}, 21'029, WireTime(127, 2'000'000, 2));
}

TEST(Agreement, PermutationOf1024) {
  ExpectAgreement({"fat-tree:k=16", "permutation:size=2MB"}, 200.5, WireTime(1, 2'000'000, 6));
}

// The busiest link decides. With this seed it has five flows, the most that fit in htsim's time.
TEST(Agreement, PermutationOnSinglePaths) {
  Experiment experiment("fat-tree:k=16", "permutation:size=2MB", Transport::kUet, 3);
  experiment.scenario.nic.uet.ev_count = 1;
  experiment.scenario.nic.uet.ev_mode = EvMode::kUdpPort;
  ExpectAgreement(experiment, 890, 5 * 2'000'000 * 8 / 100);
}

TEST(Agreement, CreditsKeepTheLinkFullInAnIncastOf1023) {
  Experiment experiment("fat-tree:k=16", "incast:size=100kB");
  experiment.scenario.nic.uet.congestion = uet::Congestion::kRccc;
  experiment.scenario.nic.uet.first_window = 50;
  experiment.scenario.fabric.ecn_last_hop = false;
  const Nanos tail = experiment.Run().tail;
  EXPECT_LE(tail, 9300 * kMicrosecond);
  EXPECT_GE(tail, WireTime(1023, 100'000, 2));
}

}  // namespace
}  // namespace spraynic::testing
