// `spraynic switch` with real programs behind it.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <fstream>
#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tests/support/process.h"

namespace spraynic::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using Json = nlohmann::json;

template <typename... Pieces>
Command Shell(const Pieces&... pieces) {
  return {.argv = absl::StrSplit(absl::StrCat(pieces...), ' ', absl::SkipEmpty())};
}
template <typename... Pieces>
Command Ours(const Pieces&... pieces) {
  return Spraynic(Shell(pieces...).argv);
}

std::string Succeed(const Command& command) {
  const ProcessResult result = Finish(command);
  EXPECT_EQ(result.exit_code, 0) << result;
  return result.out;
}

// A switch that is forwarding, with a pipe to its prompt.
class Switch {
 public:
  explicit Switch(Command command) {
    if (pipe2(pipe_.data(), O_CLOEXEC) != 0) throw std::runtime_error("cannot make a pipe");
    command.argv.emplace_back("-i");
    command.input_fd = pipe_[0];
    process_ = Start(command);
    const auto ready = [&] { return absl::StrContains(process_->err(), ": forwarding\n"); };
    Eventually([&] { return ready() || !process_->Running(); });
    if (!ready()) throw std::runtime_error(process_->err());
  }
  Switch(const Switch&) = delete;
  Switch& operator=(const Switch&) = delete;
  ~Switch() { std::ranges::for_each(pipe_, close); }

  Process& process() const { return *process_; }

  // The state once the commands have run.
  Json After(const std::string& commands = "") const {
    const size_t before = process_->out().size();
    dprintf(pipe_[1], "%s\nshow json\n", commands.c_str());
    std::string said;
    Eventually([&] {
      return (said = process_->out().substr(before)).ends_with("}\n") || !process_->Running();
    });
    return Json::parse(said);
  }

  // Waits until the port has sent so many more.
  bool Sends(int port, uint64_t frames = 2000) const {
    const auto count = [&] {
      return After("wait 0.01")["ports"][port]["tx_frames"].get<uint64_t>();
    };
    const uint64_t goal = count() + frames;
    return Eventually([&] { return count() >= goal; }, 15 * kSecond);
  }

 private:
  std::array<int, 2> pipe_{};
  std::unique_ptr<Process> process_;
};

// Two generators that check every byte, until they are told to finish.
class Traffic {
 public:
  Traffic(const std::string& receiver, const std::string& sender) {
    const uint16_t port = FreeTcpPort();
    receiver_ = Start(Ours("gen --listen ", port, " ", receiver));
    if (!WaitUntilListening(*receiver_, port)) throw std::runtime_error(receiver_->err());
    Command command = Ours("gen --connect 127.0.0.1:", port, " --verify --depth 8 -i ", sender);
    command.input = "start\nshow config\nwait 1000\n";
    sender_ = Start(command);
    Eventually([&] { return !sender_->out().empty() || !sender_->Running(); });
  }

  void ExpectSuccess() {
    sender_->Kill(SIGINT);
    for (Process* each : {sender_.get(), receiver_.get()}) {
      const ProcessResult result = Finish(*each);
      EXPECT_EQ(result.exit_code, 0) << result;
    }
  }

 private:
  std::unique_ptr<Process> receiver_;
  std::unique_ptr<Process> sender_;
};

class SwitchCommand : public ::testing::Test {
 protected:
  std::string Path(const char* name) const { return directory_.path() / name; }
  std::string Memif(const char* name) const { return " --port memif:" + Path(name); }
  std::string File(const std::string& text) const {
    std::ofstream(Path("s.toml")) << text;
    return Path("s.toml");
  }

  const TemporaryDirectory directory_;
  const std::string net_ = " --topology multiplane:planes=2,radix=4 ";
};

TEST_F(SwitchCommand, JoinsANicToAFabricThroughFaults) {
  const Switch running(Ours("switch --port fabric:lab", net_, Memif("p0"), Memif("p1")));
  Traffic traffic("--fabric lab --host 5",
                  absl::StrCat("--address 10.200.0.1/14", net_, Memif("p0"), Memif("p1")));
  ASSERT_TRUE(running.Sends(0));
  EXPECT_EQ(running.After("DOWN plane:0 spine:1.1\nset loss 1%")["down"], "plane:0 spine:1.1");
  EXPECT_THAT(Succeed(Ours("fabric show lab")),
              AllOf(HasSubstr("link:host:5-leaf:0.2"), HasSubstr("10.200.0.6")));
  EXPECT_THAT(Finish(Ours("fabric up lab plane:0")).err, HasSubstr("at the prompt of that switch"));
  ASSERT_TRUE(running.Sends(0));
  const Json counters = running.After("up plane:0 spine:1.1")["counters"];
  EXPECT_GT(counters["drop_down"], 0);
  EXPECT_GT(counters["injected_loss"], 0);
  traffic.ExpectSuccess();

  running.process().Kill(SIGTERM);
  EXPECT_EQ(Finish(running.process()).exit_code, 0);
  EXPECT_EQ(Succeed(Ours("fabric list")), "");
}

TEST_F(SwitchCommand, AnIncastIsTrimmedOrElsePaused) {
  for (const bool pfc : {false, true}) {
    const Switch running(Ours("switch --port fabric:lab --topology multiplane:planes=1,radix=4 ",
                              "--profile 51.2T --scale 1000 --queue-kib 16 --pfc ",
                              pfc ? "on" : "off"));
    Traffic first("--fabric lab --host 0", "--fabric lab --host 1");
    Traffic second("--fabric lab --host 0", "--fabric lab --host 2");
    EXPECT_TRUE(Eventually([&] {
      return running.After("wait 0.05")["counters"][pfc ? "pfc_sent" : "trimmed_last_hop"] > 0;
    }));
    first.ExpectSuccess();
    second.ExpectSuccess();
    const Json state = running.After();
    EXPECT_EQ(state["link_mbps"], 800);
    EXPECT_GT(state["queues"][0]["peak"], 8000);
    if (pfc) {
      EXPECT_EQ(state["counters"]["trimmed_last_hop"], 0);
      EXPECT_EQ(state["counters"]["drop_queue_full"], 0);
    }
  }
}

class EachTransport : public SwitchCommand, public ::testing::WithParamInterface<const char*> {
 protected:
  const std::string transport_ = absl::StrCat(" --transport ", GetParam(), " ");
};

TEST_P(EachTransport, SurvivesARestartOfTheSwitch) {
  const Command command = Ours("switch --port fabric:lab", Memif("wire"));
  auto running = std::make_unique<Switch>(command);
  Traffic traffic(transport_ + "--fabric lab",
                  transport_ + "--address 10.200.0.1/14" + Memif("wire"));
  for (const int signal : {SIGKILL, SIGTERM}) {
    EXPECT_TRUE(running->Sends(0));
    running->process().Kill(signal);
    Finish(running->process());
    running = std::make_unique<Switch>(command);
  }
  EXPECT_TRUE(running->Sends(0));
  traffic.ExpectSuccess();
}

TEST_P(EachTransport, SharesAPortAmongPrograms) {
  const Switch left(Ours("switch --share left --address 192.0.2.1/24", Memif("wire")));
  const Switch right(Ours("switch --share right --address 192.0.2.2/24", Memif("wire")));
  const auto pair = [&](const char* to, const char* from) {
    return std::make_unique<Traffic>(transport_ + "--fabric " + to,
                                     transport_ + "--fabric " + from);
  };
  auto doomed = pair("left", "right");
  ASSERT_TRUE(right.Sends(0));
  const auto survivor = pair("right", "left");
  ASSERT_TRUE(
      Eventually([&] { return left.After("wait 0.02")["ports"][0]["tx_bytes"] > 5'000'000; }));
  doomed.reset();
  Succeed(Ours("gen --fabric left --verify --count 100", transport_));
  EXPECT_TRUE(left.Sends(0));
  survivor->ExpectSuccess();
  EXPECT_EQ(left.After()["counters"]["drop_queue_full"], 0);
}

INSTANTIATE_TEST_SUITE_P(Switch, EachTransport, ::testing::Values("mrc", "roce", "uet"),
                         [](const auto& each) { return each.param; });

TEST_F(SwitchCommand, RoutesBetweenLinuxHosts) {
  if (const auto reason = VethPair::Unavailable()) GTEST_SKIP() << *reason;
  // The switch is in side 1 of the first pair, and takes the end of the second.
  const VethPair west, east;
  const std::unique_ptr<Process> anchor = Start(west.Inside(1, Shell("sleep 300")));
  ASSERT_TRUE(Eventually([&] {
    std::string name;
    std::ifstream(absl::StrCat("/proc/", anchor->pid(), "/comm")) >> name;
    return name == "sleep";
  }));
  Succeed(east.Inside(1, Shell("ip link set wire0 down")));
  Succeed(east.Inside(1, Shell("ip link set wire0 name wire1 netns ", anchor->pid())));
  Succeed(west.Inside(1, Shell("ip link set wire1 up")));
  int subnet = 0;
  for (const VethPair* host : {&west, &east}) {
    ++subnet;
    Succeed(host->Inside(0, Shell("ip address add 10.0.", subnet, ".1/24 dev wire0")));
    Succeed(host->Inside(0, Shell("ip address add fd00:", subnet, "::1/64 dev wire0 nodad")));
    Succeed(host->Inside(0, Shell("ip route add default via 10.0.", subnet, ".254")));
    Succeed(host->Inside(0, Shell("ip route add ::/0 via fd00:", subnet, "::fe")));
    Succeed(host->Inside(0, Shell("ethtool -K wire0 tso off gso off")));
  }
  const Switch running(west.Inside(1, Ours("switch ", File(R"(
      [[port]]
      device = "af_packet:wire0"
      address = ["10.0.1.254/24", "fd00:1::fe/64"]
      [[port]]
      device = "af_packet:wire1"
      address = ["10.0.2.254/24", "fd00:2::fe/64"])"))));

  const auto ping = [&](const char* rest) {
    return Finish(west.Inside(0, Shell("ping -n -c 1 -w 10 ", rest))).out;
  };
  for (const char* own : {"10.0.1.254", "10.0.2.254", "fd00:1::fe", "fd00:2::fe"}) {
    EXPECT_THAT(ping(own), HasSubstr("ttl=64"));
  }
  for (const char* beyond : {"10.0.2.1", "fd00:2::1"}) {
    EXPECT_THAT(ping(beyond), HasSubstr("ttl=63"));
    const std::unique_ptr<Process> server = Start(east.Inside(0, Shell("iperf3 -s -1 -p 5201")));
    ASSERT_TRUE(WaitUntilListening(*server, 5201));
    Succeed(west.Inside(0, Shell("iperf3 -p 5201 -n 1M -c ", beyond)));
  }
  EXPECT_THAT(ping("-t 1 10.0.2.1"), HasSubstr("From 10.0.1.254 icmp_seq=1 Time to live exceeded"));
  EXPECT_THAT(ping("-t 1 fd00:2::1"), HasSubstr("From fd00:1::fe icmp_seq=1 Time exceeded"));
  EXPECT_THAT(ping("10.0.9.1"), HasSubstr("Destination Net Unreachable"));
  EXPECT_THAT(ping("fd00:2::9"), HasSubstr("Address unreachable"));

  EXPECT_THAT(Finish(west.Inside(0, Ours("switch --port af_xdp:wire0"))).err,
              HasSubstr("the host has an address on it"));

  Succeed(east.Inside(0, Shell("ip link set wire0 down")));
  EXPECT_TRUE(Eventually([&] { return running.After()["ports"][1]["link"] == "down"; }));
  Succeed(west.Inside(1, Shell("ip link set wire0 mtu 1000")));
  EXPECT_THAT(Finish(west.Inside(1, Ours("switch --port af_packet:wire0"))).err,
              HasSubstr("its MTU is 1000, and IPv6 needs 1280; raise it"));
}

// A Linux host is at the far end of each port: across a veth, and at the kernel's end of the tap.
TEST_F(SwitchCommand, JoinsAfXdpToATapThatKeepsItsMacAddress) {
  if (const auto reason = VethPair::Unavailable()) GTEST_SKIP() << *reason;
  if (access("/dev/net/tun", W_OK) != 0) GTEST_SKIP() << "/dev/net/tun cannot be opened";
  if (const int fd = socket(AF_XDP, SOCK_RAW, 0); fd < 0 || close(fd) != 0)
    GTEST_SKIP() << "no AF_XDP";
  const VethPair pair;
  pair.AddAddress(0, "10.200.0.1/14");
  const auto near = [&](const std::string& line) { return pair.Inside(1, Shell(line)); };
  // Otherwise this kernel would answer for the tap's address on the veth.
  Succeed(near("sysctl -q net.ipv4.conf.all.arp_ignore=1"));
  const auto start = [&] {
    auto running =
        std::make_unique<Switch>(pair.Inside(1, Ours("switch --port af_xdp:wire0 --port tap:t0")));
    Succeed(near("ip address add 10.200.0.2/14 dev t0"));
    EXPECT_THAT(Succeed(near("ping -n -c 1 -w 10 -s 1400 10.200.0.1")), HasSubstr("ttl=63"));
    return running;
  };
  const auto switch_mac = [&] {
    return Json::parse(Succeed(near("ip -json neighbour show 10.200.0.1"))).at(0).at("lladdr");
  };
  auto running = start();
  const Json first_mac = switch_mac();
  running->process().Kill(SIGTERM);
  EXPECT_EQ(Finish(running->process()).exit_code, 0);
  running = start();
  EXPECT_EQ(switch_mac(), first_mac);

  Succeed(near("ip neighbour replace 10.200.0.1 lladdr 02:00:00:00:00:77 dev t0"));
  EXPECT_NE(Finish(near("ping -n -c 1 -W 0.2 10.200.0.1")).exit_code, 0);
}

TEST_F(SwitchCommand, RefusesToStartWithTheCauseAndTheRemedy) {
  const auto complaint = [](const Command& command) {
    const ProcessResult result = Finish(command);
    EXPECT_EQ(result.exit_code, 1) << result;
    return result.err;
  };
  const std::string missing = File("\n[[port]]\ndevice = 'af_packet:nowhere0'\n");
  Succeed(Ours("switch --check ", missing));
  EXPECT_THAT(complaint(Ours("switch ", missing)),
              AllOf(HasSubstr("s.toml:2: "), HasSubstr("no interface nowhere0, so name another")));
  EXPECT_THAT(complaint(Ours("switch ", Path("absent.toml"))), HasSubstr("cannot read"));
  EXPECT_THAT(complaint(Ours("switch --port fabric:a --alpha 0")), HasSubstr("alpha: '0' is not"));
  Succeed(Ours("fabric create mine"));
  EXPECT_THAT(complaint(Ours("switch --port fabric:mine")), HasSubstr("has switches of its own"));

  const Switch first(Ours("switch --port fabric:lab", Memif("wire")));
  EXPECT_THAT(complaint(Ours("switch --port fabric:lab")),
              HasSubstr(absl::StrCat("already has a switch, process ", first.process().pid())));
  EXPECT_THAT(complaint(Ours("switch", Memif("wire"), ",role=server")),
              HasSubstr("already has a server"));
  EXPECT_THAT(complaint(Ours("run --fabric lab --host 0 -- true")), HasSubstr("no link to host 0"));
}

TEST_F(SwitchCommand, NamesTheLineOfABadCommandAndGoesOn) {
  Command command = Ours("switch -i --port fabric:lab");
  command.input =
      "down port:0 leaf:9.9\r\nset link-gbps 1\r\nSet Loss 5%\r\nshow config\r\nshow routes\r\n"
      "show queues\r\nshow ports\r\nclear port stats all\r\nshow port stats 0\r\nhelp\r\n";
  const ProcessResult result = Finish(command);
  EXPECT_EQ(result.exit_code, 1);
  EXPECT_THAT(result.err,
              AllOf(HasSubstr("line 1: there is no plane '9'"),
                    HasSubstr("line 2: 'link-gbps' cannot be set"), Not(HasSubstr("line 3"))));
  EXPECT_THAT(result.out,
              AllOf(::testing::ContainsRegex("\nloss +0.05\n"), HasSubstr("10.200.0.0/14"),
                    HasSubstr("down PART"), Not(HasSubstr("port:0"))));
}

TEST_F(SwitchCommand, AnswersTelemetry) {
  const Switch running(Ours("switch --profile 102.4T", Memif("a"), Memif("b")));
  const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  const absl::Cleanup closer = [fd] { close(fd); };
  sockaddr_un address{.sun_family = AF_UNIX};
  absl::StrCat(Path("switches/"), running.process().pid())
      .copy(address.sun_path, sizeof address.sun_path - 1);
  ASSERT_EQ(connect(fd, reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
  const auto reply = [fd] {
    std::string text(16384, '\0');
    text.resize(std::max<ssize_t>(read(fd, text.data(), text.size()), 0));
    return Json::parse(text);
  };
  const auto ask = [&](const std::string& command) {
    EXPECT_EQ(write(fd, command.data(), command.size()), command.size());
    return reply()[command];
  };
  EXPECT_EQ(reply()["pid"], running.process().pid());
  const Json state = running.After();
  EXPECT_EQ(ask("/switch/info")["profile"], "102.4T:128x800G");
  EXPECT_EQ(ask("/switch/counters"), state["counters"]);
  EXPECT_EQ(ask("/switch/ports")["1"], state["ports"][1]);
  EXPECT_EQ(ask("/switch/queues")["1"], state["queues"][1]);
}

TEST_F(SwitchCommand, LeavesTheReplacementLibrariesBehind) {
  const Switch running(Ours("run -- ", SpraynicPath(), " switch --port fabric:lab"));
  std::ifstream maps(absl::StrCat("/proc/", running.process().pid(), "/maps"));
  EXPECT_THAT(std::string(std::istreambuf_iterator<char>(maps), {}),
              AllOf(HasSubstr("librte_eal"), Not(HasSubstr("libibverbs.so.1\n")),
                    Not(HasSubstr("libspraynic-sysfs"))));
}

}  // namespace
}  // namespace spraynic::testing
