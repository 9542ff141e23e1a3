#include "tests/interop/place.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"

namespace spraynic::testing {
namespace {

// What ip, nft and the shell say then.
constexpr const char* kSignsOfALack[] = {"Operation not permitted", "Permission denied",
                                         "Read-only file system",   "not supported",
                                         "Unknown device type",     "No such file or directory",
                                         "open: No such device",    ": not found"};

}  // namespace

std::optional<std::string> UnlessNamespaceRuns(const std::string& script) {
  try {
    Site().Shell(script);
    return std::nullopt;
  } catch (const std::runtime_error& error) {
    const auto said = [&](const char* text) { return absl::StrContains(error.what(), text); };
    if (std::ranges::none_of(kSignsOfALack, said)) throw;
    return absl::StrCat("this user or machine cannot run ", error.what());
  }
}

std::string InteropFile(const std::string& name) { return SPRAYNIC_INTEROP_SOURCE "/" + name; }

Command Words(std::vector<std::string> prefix, const std::string& line) {
  for (const absl::string_view word : absl::StrSplit(line, ' ', absl::SkipEmpty())) {
    prefix.emplace_back(word);
  }
  return {.argv = std::move(prefix)};
}

Command Python(const std::string& program, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {"/usr/bin/python3", "-B", InteropFile(program)});
  return {.argv = std::move(arguments)};
}

// The connection manager's thread starts when a program first listens.
bool WaitUntilOurCmListens(const Process& server) {
  const Command look{
      .argv = {"sh", "-c", absl::StrCat("grep spraynic-cm /proc/", server.pid(), "/task/*/comm")}};
  return Eventually([&] { return !server.Running() || Finish(look).exit_code == 0; }) &&
         server.Running();
}

std::string Place::Shell(const std::string& script) const {
  return OutputOf(Inside({.argv = {"sh", "-ec", script}}));
}

std::unique_ptr<Process> Place::StartUntil(const Command& server, const std::string& script) const {
  std::unique_ptr<Process> process = Start(Inside(server));
  // One command does all the looking, since to start one takes the guest's only core from the
  // server.
  const std::unique_ptr<Process> watcher =
      Start(Inside({.argv = {"sh", "-c", "until " + script + "; do sleep 0.05; done"}}));
  if (!Eventually([&] { return !process->Running() || !watcher->Running(); }, kGuestPatience) ||
      !process->Running()) {
    throw std::runtime_error("the server did not start: " + process->out() + process->err());
  }
  return process;
}

std::unique_ptr<Process> Place::StartListener(const Command& server, uint16_t tcp_port) const {
  return StartUntil(server,
                    absl::StrFormat("grep -qs ':%04X 0*:0000 0A' /proc/net/tcp*", tcp_port));
}

void Site::Join(const std::string& here, const Site& other, const std::string& there) const {
  Shell(
      absl::Substitute("ip link add name $0 mtu $3 up type veth peer name $1 mtu $3 netns $2\n"
                       "ip -n $2 link set dev $1 up",
                       here, there, other.namespace_.name(), kLinkMtu));
}

std::unique_ptr<Process> StartSwitch(const Place& place, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), "switch");
  std::unique_ptr<Process> process = Start(place.Inside(Spraynic(std::move(arguments))));
  const auto forwards = [&] {
    return absl::StrContains(process->out() + process->err(), "switch: forwarding");
  };
  Eventually([&] { return !process->Running() || forwards(); }, kGuestPatience);
  if (!forwards())
    throw std::runtime_error("the switch did not start: " + process->out() + process->err());
  return process;
}

CounterValues ReadCounters(const std::string& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return nlohmann::json::parse(line).at("counters");
}

Transfer::Transfer(const GeneratorEnd& sender, const GeneratorEnd& receiver,
                   const std::string& receiver_address, const std::string& traffic) {
  static uint16_t port = 18600;
  const std::string meeting = absl::StrCat(receiver_address, ":", ++port);
  // 8 s in all, since a loaded machine can leave an end, a switch or the guest waiting.
  const std::string patience = " --ack-timeout 18 ";
  receiver_ = receiver.place.StartListener(
      Words({SpraynicPath(), "gen", "--listen", meeting}, receiver.options + patience), port);
  sender_ = Start(
      sender.place.Inside(Words({SpraynicPath(), "gen", "--connect", meeting, "--verify", "--json"},
                                sender.options + patience + traffic)));
}

void Transfer::AwaitProgress() const {
  constexpr uint64_t kEnough = 4 << 20;
  const auto placed = [&]() -> uint64_t {
    const ProcessResult stat = Finish(Spraynic({"stat", "--json", absl::StrCat(receiver_->pid())}));
    if (stat.exit_code != 0) return 0;  // It has yet to open its device.
    return nlohmann::json::parse(stat.out).at(0).at("counters").at("rx_payload_bytes");
  };
  const uint64_t goal = placed() + kEnough;
  if (!Eventually([&] { return !sender_->Running() || placed() >= goal; }) || !sender_->Running()) {
    throw std::runtime_error(absl::StrCat("the data stopped: ", sender_->out(), sender_->err(),
                                          "\nthe receiver: ", receiver_->err()));
  }
}

Transfer::Report Transfer::Stop() {
  sender_->Kill(SIGINT);
  return ExpectIntact();
}

Transfer::Report Transfer::ExpectIntact() {
  const ProcessResult sent = Finish(*sender_, kGuestPatience);
  if (sent.exit_code != 0) {
    throw std::runtime_error(absl::StrCat("the sender failed: ", sent.out, sent.err,
                                          "\nthe receiver: ", receiver_->out(), receiver_->err()));
  }
  const ProcessResult received = Finish(*receiver_);
  EXPECT_EQ(received.exit_code, 0) << received;

  // The guest has one stream for output and messages.
  const auto json = nlohmann::json::parse(sent.out.substr(sent.out.find("{\n")));
  Report report{.bytes = json.at("bytes"), .retransmits = json.at("retransmits")};
  for (const auto& plane : json.at("planes")) report.frames_sent.push_back(plane.at("tx_frames"));
  EXPECT_GT(report.bytes, 0) << sent;
  EXPECT_EQ(json.at("verified_bytes"), report.bytes) << sent;
  return report;
}

}  // namespace spraynic::testing
