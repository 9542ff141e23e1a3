#include "tests/programs/programs.h"

#include <atomic>
#include <fstream>
#include <nlohmann/json.hpp>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace spraynic::testing {
namespace {

using Json = nlohmann::json;

constexpr int kPairsAtOnce = 4;
constexpr int kMostTries = 4;

}  // namespace

std::vector<DeviceStats> ReadStats(const std::string& file) {
  std::vector<DeviceStats> devices;
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    const Json device = Json::parse(line);
    devices.push_back({device.at("description"), device.at("counters")});
  }
  return devices;
}

uint64_t Total(const std::vector<DeviceStats>& devices, const std::string& counter) {
  uint64_t total = 0;
  for (const DeviceStats& device : devices) total += device.counters.at(counter);
  return total;
}

Programs::Programs() {
  const bool faulty = GetParam() != Fabric::kClean;
  Succeed(absl::StrCat("fabric create lab", faulty ? " --loss 1% --reorder 1%" : ""));
  Succeed(absl::StrCat("fabric create lossless", faulty ? " --reorder 10%" : ""));
}

Command Programs::Run(const std::string& stats_file, const std::string& options,
                      const std::string& program, bool reliable) const {
  Command command = Installed(absl::StrCat("run --fabric ", reliable ? "lab" : "lossless",
                                           " --stats ", stats_file, " ", options, " -- ", program));
  if (GetParam() == Fabric::kFaultyWithRoce) command.environment["SPRAYNIC_TRANSPORT"] = "roce";
  command.environment["HOME"] = command.environment["TMPDIR"] = directory_.path();
  return command;
}

Programs::Ends Programs::RunClient(const Pair& pair, const std::string& name) const {
  const uint16_t port = FreeTcpPort();
  const auto start = [&](const std::string& program, const char* side) {
    std::filesystem::remove(File(name + side));
    return Start(Run(File(name + side), "",
                     absl::StrReplaceAll(program, {{"PORT", absl::StrCat(port)}}), pair.reliable));
  };
  Ends ends{.server = start(pair.server, ".server")};
  if (pair.listens_on_tcp && !WaitUntilListening(*ends.server, port)) {
    throw std::runtime_error("the server did not listen: " + ends.server->err());
  }
  // Nothing shows when a server starts to listen through the CM, so an early client tries again.
  Eventually([&] {
    ends.client = start(pair.client, ".client");
    Eventually([&] { return !ends.client->Running() || ends.Said(pair.own_flaw); });
    return pair.listens_on_tcp || ends.client->Running() || !ends.server->Running() ||
           Total(ReadStats(File(name + ".client")), "rx_messages") != 0;
  });
  return ends;
}

bool Programs::Ends::Said(const std::string& text) const {
  return !text.empty() && absl::StrContains(server->err() + client->err(), text);
}

void Programs::RunPair(const Pair& pair, const std::string& name) const {
  Ends ends = RunClient(pair, name);
  for (int tries = 1; tries < kMostTries && ends.Said(pair.own_flaw); ++tries) {
    ends = {};
    ends = RunClient(pair, name);
  }
  const ProcessResult client = Finish(*ends.client, kSecond);
  ASSERT_EQ(client.exit_code, 0) << client << "\nthe server's:\n" << ends.server->err();
  EXPECT_THAT(client.out, ::testing::HasSubstr(pair.client_says));
  const ProcessResult served = Finish(*ends.server);
  ASSERT_EQ(served.exit_code, 0) << served;

  for (const auto& [side, least] :
       {std::pair(".server", pair.to_server), std::pair(".client", pair.to_client)}) {
    const std::vector<DeviceStats> devices = ReadStats(File(name + side));
    EXPECT_FALSE(devices.empty()) << side;
    EXPECT_GE(Total(devices, "rx_payload_bytes"), least) << side;
    EXPECT_EQ(Total(devices, "drop_bad_icrc") + Total(devices, "drop_malformed"), 0) << side;
  }
}

void Programs::ExpectToWork(const std::vector<Pair>& pairs) const {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t index = next++; index < pairs.size(); index = next++) {
      SCOPED_TRACE(pairs[index].client);
      EXPECT_NO_THROW(RunPair(pairs[index], absl::StrCat(index)));
    }
  };
  std::vector<std::jthread> workers(kPairsAtOnce);
  for (std::jthread& worker : workers) worker = std::jthread(work);
  workers.clear();
  ExpectFaultsAsAsked();
}

void Programs::ExpectFaultsAsAsked() const {
  const Json counters = Json::parse(Succeed("fabric show lab --json")).at("counters");
  for (const char* name : {"injected_loss", "injected_reorder"}) {
    EXPECT_EQ(counters.at(name) > 0, GetParam() != Fabric::kClean) << name;
  }
}

INSTANTIATE_TEST_SUITE_P(, Programs, EveryFabric(), FabricName);

}  // namespace spraynic::testing
