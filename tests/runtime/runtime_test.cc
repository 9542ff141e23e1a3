#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sched.h>

#include <cstdlib>
#include <fstream>
#include <functional>
#include <iterator>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "lib/base/clock.h"
#include "lib/runtime/counter_page.h"
#include "lib/runtime/crowding.h"
#include "lib/runtime/options.h"
#include "tests/support/process.h"
#include "tests/support/status.h"

namespace spraynic::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Variables = std::map<std::string, std::string>;

absl::StatusOr<DeviceOptions> OptionsFrom(const Variables& variables) {
  for (const auto& [name, value] : variables)
    setenv(("SPRAYNIC_" + name).c_str(), value.c_str(), 1);
  absl::StatusOr<DeviceOptions> options = OptionsFromEnvironment();
  for (const auto& [name, value] : variables) unsetenv(("SPRAYNIC_" + name).c_str());
  return options;
}

std::string Page(const std::string& name) {
  std::ifstream file(SPRAYNIC_DOCS "/" + name);
  return {std::istreambuf_iterator<char>(file), {}};
}

// Binds the calling thread, and the processes that it starts, to the core that it is on.
void StayOnThisCore() {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  CPU_SET(sched_getcpu(), &cores);
  ASSERT_EQ(sched_setaffinity(0, sizeof cores, &cores), 0);
}

// Whether IsCoreCrowded says `crowded`, at one of so many readings, of a thread that repeats
// `step`.
bool EverReads(bool crowded, int readings, const std::function<void()>& step) {
  for (int reading = 0; reading < readings; ++reading) {
    IsCoreCrowded(MonotonicNow());
    for (const Nanos until = MonotonicNow() + 20 * kMillisecond; MonotonicNow() < until;) step();
    if (IsCoreCrowded(MonotonicNow()) == crowded) return true;
  }
  return false;
}

TEST(Crowding, TellsAThreadThatWaitsForItsCoreFromOneThatSleeps) {
  std::jthread([] {
    StayOnThisCore();
    const auto sleep = [] { std::this_thread::sleep_for(std::chrono::milliseconds(1)); };
    const auto rival = Start({.argv = {"sh", "-c", "while :; do :; done"}});
    EXPECT_TRUE(EverReads(true, 100, std::this_thread::yield));
    EXPECT_TRUE(EverReads(false, 100, sleep));
  }).join();
}

TEST(Crowding, KeepsItsAnswerBetweenReadings) {
  std::jthread([] {
    StayOnThisCore();
    const auto rival = Start({.argv = {"sh", "-c", "while :; do :; done"}});
    ASSERT_TRUE(EverReads(true, 100, std::this_thread::yield));
    for (int nap = 0; nap < 5; ++nap) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    EXPECT_TRUE(IsCoreCrowded(0));
    // Each thread has its own.
    std::jthread([] { EXPECT_FALSE(IsCoreCrowded(0)); }).join();
  }).join();
}

TEST(Options, AreReadAsPeopleTypeThem) {
  const DeviceOptions options = Must(OptionsFrom({{"TRANSPORT", "MRC\r\n"},
                                                  {"HOST", ""},
                                                  {"EV_MODE", " SRv6-SRH "},
                                                  {"MPR", "016"},
                                                  {"CONTROL_PKEY", "0X7fff"},
                                                  {"DSCP", "Control = 48, no_trim=1,"},
                                                  {"TRIM_NACKS", "Off"},
                                                  {"MRC_RETRY", "12, 3, 4"},
                                                  {"REORDER_MEMORY", "2"},
                                                  {"VLAN", " 7, 3"},
                                                  {"POLL_CORES", "5, 2 - 3,"},
                                                  {"PORT", "tap:a; net_null0,size=64"},
                                                  {"ADDRESS", "10.0.0.1/24"}}));
  EXPECT_EQ(options.nic.transport, Transport::kMrc);
  const mrc::ConnectionConfig& transport = options.nic.mrc;
  EXPECT_EQ(transport.ev_mode, EvMode::kSrv6Srh);
  EXPECT_EQ(transport.local.mpr, 16);
  EXPECT_EQ(transport.peer.mpr, 16);
  EXPECT_FALSE(transport.peer.trim_nacks);
  EXPECT_EQ(transport.retry->exponential_retries, 4);
  EXPECT_EQ(options.nic.wire.control_pkey, 0x7fff);
  EXPECT_EQ(options.nic.wire.dscp.control, 48);
  EXPECT_EQ(options.nic.wire.dscp.no_trim, 1);
  EXPECT_EQ(options.nic.reorder_memory, 2 << 20);
  EXPECT_EQ(options.ethdev.vlan->priority, 3);
  EXPECT_EQ(options.queues, 3);
  EXPECT_THAT(options.polling_cores, ElementsAre(5, 2, 3));
  EXPECT_THAT(options.ethdev.ports, ElementsAre("tap:a", "net_null0,size=64"));
}

TEST(Options, MistakesAreExplained) {
  const std::map<std::string, Variables> cases = {
      {"SPRAYNIC_TRANSPORT: 'tcp' is not one of uet, mrc, roce", {{"TRANSPORT", "tcp"}}},
      {"UET cannot share UDP port 4791", {{"UET_PORT", "4791"}}},
      {"from 1 to 2048", {{"EVS", "0"}}},
      {"'-1' is not a whole number", {{"HOST", "-1"}}},
      {"one of udp, structured", {{"EV_MODE", "ecmp"}}},
      {"on or off", {{"TIMESTAMPS", "maybe"}}},
      {"from 0 to 63", {{"DSCP", "control=64"}}},
      {"both trimmed and whole", {{"DSCP", "control=12"}}},
      {"TIMEOUT,LINEAR,EXPONENTIAL", {{"MRC_RETRY", "8"}}},
      {"add --address", {{"PORT", "tap:a"}}},
      {"add --port", {{"ADDRESS", "10.0.0.1/24"}}},
      {"give one kind", {{"PORT", "tap:a"}, {"FABRIC", "lab"}}},
      {"from 0 to 4094", {{"VLAN", "4095"}}},
      {"need a port", {{"GATEWAY", "10.0.0.254"}}},
      {"different cores", {{"POLL_CORES", "0-2,1"}}},
      {"one core for each", {{"POLL_CORES", "0"}, {"QUEUES", "2"}}},
      {"spraynic fabric create", {{"TOPOLOGY", "multiplane"}}}};
  for (const auto& [message, variables] : cases) {
    EXPECT_THAT(OptionsFrom(variables).status().ToString(), HasSubstr(message));
  }
}

TEST(CounterPage, IsListedWhileItLivesAndAnAbandonedOneIsSwept) {
  const TemporaryDirectory directory;
  const std::filesystem::path abandoned = directory.path() / "1-1.counters";
  std::ofstream(abandoned) << "left by a killed process";
  auto page = Must(CounterPage::Create({.description = "somewhere", .port_count = 2}));
  EXPECT_FALSE(std::filesystem::exists(abandoned));

  page->counters().ports[1].rx_bytes.Add(5);
  const std::vector<CounterSnapshot> listed = Must(CounterPage::ReadAll());
  ASSERT_EQ(listed.size(), 1);
  EXPECT_EQ(listed[0].description, "somewhere");
  EXPECT_EQ(listed[0].planes.at(1).rx_bytes, 5);
  page.reset();
  EXPECT_TRUE(Must(CounterPage::ReadAll()).empty());
}

TEST(Manual, NamesEveryCounter) {
  const std::string page = Page("counters.md");
  for (size_t index = 0; index < kCounterCount; ++index) {
    const char* name = CounterName(static_cast<Counter>(index));
    EXPECT_NE(page.find(absl::StrCat("`", name, "`")), page.npos) << name;
  }
}

TEST(Manual, NamesEveryOptionAndItsVariable) {
  const std::string page = Page("running.md") + Page("uet.md");
  for (const DeviceOption& option : AllDeviceOptions()) {
    EXPECT_NE(page.find(absl::StrCat("`", option.flag, " ")), page.npos) << option.flag;
    EXPECT_NE(page.find(absl::StrCat("`", option.variable, "`")), page.npos) << option.variable;
  }
}

}  // namespace
}  // namespace spraynic::testing
