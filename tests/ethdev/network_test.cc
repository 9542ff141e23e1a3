// Whole programs on DPDK ports, among the kernel's own hosts, routers and bridges.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <memory>
#include <string>
#include <thread>

#include "absl/strings/str_cat.h"
#include "drivers/ethdev/ethdev.h"
#include "drivers/ethdev/port_checks.h"
#include "drivers/ethdev/read_pacer.h"
#include "lib/base/file_descriptor.h"
#include "lib/runtime/counter_page.h"
#include "lib/wire/envelope_writer.h"
#include "lib/wire/roce_packet.h"
#include "tests/support/process.h"
#include "tests/verbs/loopback.h"

namespace spraynic::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr uint16_t kTcpPort = 18515;
constexpr char kShortRun[] = " --verify --size 20K --count 200";

// In `line`, $SPRAYNIC_BIN is the built command.
Command Shell(const std::string& line) { return {.argv = {"sh", "-ec", line}}; }

std::string Call(const std::string& arguments) { return "exec \"$SPRAYNIC_BIN\" " + arguments; }

std::string Succeed(const Command& command) {
  const ProcessResult result = Finish(command);
  EXPECT_EQ(result.exit_code, 0) << command.argv.back() << result;
  return result.out + result.err;
}

std::unique_ptr<Process> StartServer(const Command& command, uint16_t port = kTcpPort) {
  std::unique_ptr<Process> server = Start(command);
  if (!WaitUntilListening(*server, port)) throw std::runtime_error(server->out() + server->err());
  return server;
}

// Runs `body` in this process, with a veth pair of a0 and b0 for its only interfaces.
void InNewNamespace(void (*body)()) {
  const std::jthread thread([body] {
    ASSERT_EQ(unshare(CLONE_NEWNET), 0);
    Succeed(Shell("ip link add a0 up type veth peer name b0; ip link set b0 up"));
    body();
  });
}

// Of the running device that has `address`.
CounterSnapshot CountersAt(const std::string& address) {
  for (const CounterSnapshot& device : Must(CounterPage::ReadAll())) {
    if (device.addresses.front() == address) return device;
  }
  return {.planes = std::vector<PlaneTraffic>(kMaxPorts)};
}

// The kernel has 10.0.0.1 and fd00::1 on side 0, and the next addresses on side 1.
class Hosts : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const auto reason = VethPair::Unavailable()) GTEST_SKIP() << *reason;
    if (access("/dev/net/tun", W_OK) != 0) GTEST_SKIP() << "/dev/net/tun cannot be opened";
    if (FileDescriptor(socket(AF_XDP, SOCK_RAW, 0)).get() < 0) GTEST_SKIP() << "no AF_XDP";
    pair_ = std::make_unique<VethPair>();
    for (const int side : {0, 1}) {
      pair_->AddAddress(side, absl::StrCat("10.0.0.", side + 1, "/24"));
      pair_->AddAddress(side, absl::StrCat("fd00::", side + 1, "/64"));
    }
  }

  Command On(int side, const std::string& line) const { return pair_->Inside(side, Shell(line)); }

  // Has the device open, and waits for a client.
  std::unique_ptr<Process> Serve(const std::string& options, const std::string& prefix = "") const {
    return StartServer(On(1, absl::StrCat("exec ", prefix, " \"$SPRAYNIC_BIN\" run ", options,
                                          " -- ibv_rc_pingpong -g 0 -n 200 -c")));
  }

  void ExpectPingPong(Process& server, const std::string& options) const {
    Succeed(On(0, Call("run " + options + " -- ibv_rc_pingpong -g 0 -n 200 -c 10.0.0.2")));
    const ProcessResult result = Finish(server);
    EXPECT_EQ(result.exit_code, 0) << result;
    EXPECT_EQ(result.err, "");
  }

  // Side 1 sends, to a receiver on side 0.
  void ExpectVerifiedRun(const std::string& receiver, const std::string& sender) const {
    const auto server = StartServer(On(0, Call("gen --listen 0.0.0.0:18515 " + receiver)));
    Succeed(On(1, Call("gen --connect 10.0.0.1:18515 " + sender + kShortRun)));
    EXPECT_EQ(Finish(*server).exit_code, 0);
  }

  std::string Ping(const std::string& address) const {
    return Succeed(On(0, "ping -c 2 -i 0.01 -s 1001 -w 30 " + address));
  }

  std::string Refusal(const std::string& options, const std::string& prefix = "") const {
    const ProcessResult result =
        Finish(On(1, absl::StrCat(prefix, " \"$SPRAYNIC_BIN\" run --address 10.0.0.9/24 ", options,
                                  " -- ibv_devinfo")));
    EXPECT_NE(result.exit_code, 0) << options << result;
    return result.err;
  }

  // Joins a new tap0 on side 1 to the wire, through a bridge that takes over the host's address.
  void BridgeATap() const {
    Succeed(On(1,
               "ip tuntap add tap0 mode tap multi_queue; ip link add bridge0 up type bridge;"
               "ip address flush wire0; ip address add 10.0.0.2/24 dev bridge0;"
               "ip link set tap0 master bridge0; ip link set wire0 master bridge0"));
  }

  TemporaryDirectory directory_;
  std::unique_ptr<VethPair> pair_;
};

class SharedInterface : public Hosts, public ::testing::WithParamInterface<const char*> {
 protected:
  static std::string PortAt(const std::string& address) {
    return absl::StrCat("--port ", GetParam(), ":wire0 --address ", address);
  }

  // What the kernel of side 1 would have answered with an ICMP error, were they not limited.
  std::string PacketsForNoSocket() const {
    return Succeed(On(1, "awk '/^Udp: [0-9]/ { printf $3 }' /proc/net/snmp"));
  }
};

INSTANTIATE_TEST_SUITE_P(, SharedInterface, ::testing::Values("af_packet", "af_xdp"),
                         [](const auto& test) { return test.param; });

TEST_P(SharedInterface, AnAddressOfItsOwnAnswersArpDiscoveryAndPing) {
  const auto server = Serve(PortAt("10.0.0.9/24,fd00::9/64 --uet-port 5000"));
  for (const char* address : {"10.0.0.9", "fd00::9", "10.0.0.2"}) Ping(address);
  ExpectPingPong(*server, PortAt("10.0.0.8/24 --uet-port 5000"));
}

TEST_P(SharedInterface, TheHostsAddressKeepsItsTcpAndItsPingsAndDrawsNoErrors) {
  const auto server = Serve(PortAt("10.0.0.2/24"));
  EXPECT_THAT(Ping("10.0.0.2"), Not(HasSubstr("DUP")));
  Succeed(On(0, Call("ctl " + PortAt("10.0.0.1/24") + " probe 10.0.0.2 --timeout-ms 4000")));
  EXPECT_EQ(CountersAt("10.0.0.2").counters[static_cast<int>(Counter::kRxEndpointRequests)], 1);
  EXPECT_EQ(PacketsForNoSocket(), "0");
  ExpectPingPong(*server, PortAt("10.0.0.1/24"));
}

TEST_F(Hosts, WithOnlyCapNetRawTheKernelStillSendsNoErrors) {
  const auto server = Serve("--port af_packet:wire0 --address 10.0.0.2/24",
                            "setpriv --bounding-set=-all,+net_raw,+ipc_lock --inh-caps=-all");
  Succeed(On(0, Call("ctl --port af_packet:wire0 --address 10.0.0.1/24 probe 10.0.0.2 "
                     "--timeout-ms 4000")));
  EXPECT_EQ(Succeed(On(1, "awk '/^Udp: [0-9]/ { printf $3 \" \" $4 }' /proc/net/snmp")), "0 1");
}

TEST_F(Hosts, ATapOnABridgeIsAHostOfItsOwn) {
  BridgeATap();
  const auto server = Serve("--port tap:tap0 --address 10.0.0.9/24,fd00::9/64 --queues 2");
  for (const char* address : {"10.0.0.9", "fd00::9"})
    EXPECT_THAT(Ping(address), Not(HasSubstr("DUP")));
  EXPECT_THAT(Refusal("--port tap:tap0"), HasSubstr("tap0 is busy"));
  ExpectPingPong(*server, "--port af_packet:wire0 --address 10.0.0.1/24");
}

// The kernel answers ARP for it on the bridge too, so a peer may send its frames there.
TEST_F(Hosts, ATapWarnsOfAnAddressThatTheHostHas) {
  const auto said = [&](const std::string& address) {
    return Succeed(On(1, Call("run --port tap:tap0 --address " + address + " -- ibv_devinfo")));
  };
  EXPECT_THAT(said("10.0.0.2/24"), HasSubstr("this host also has the address 10.0.0.2"));
  EXPECT_THAT(said("10.0.0.9/24"), Not(HasSubstr("also has")));
}

TEST(ReadPacer, PausesOnlyAStreamThatFlowsOneWay) {
  const auto pauses = [](int frames_per_answer, bool emptied) {
    ethdev::ReadPacer pacer;
    int count = 0;
    for (int frame = 1; frame <= 1000; ++frame) {
      const Nanos now = frame * ethdev::ReadPacer::kPause;
      EXPECT_TRUE(pacer.MayRead(now));
      pacer.OnRead(1, emptied, now);
      count += pacer.MayRead(now) ? 0 : 1;
      if (frame % frames_per_answer == 0) pacer.OnSend(1);
    }
    return count;
  };
  EXPECT_GT(pauses(16, true), 900);
  EXPECT_EQ(pauses(16, false), 0);
  EXPECT_EQ(pauses(8, true), 0);
}

TEST(ReadPacer, NeverPausesBurstsOfRequestsThatAreEachAnswered) {
  ethdev::ReadPacer pacer;
  for (size_t count = 1; count <= DriverInfo::kLongestBurst; ++count) {
    pacer.OnRead(count, /*emptied=*/count < DriverInfo::kLongestBurst, 0);
    pacer.OnSend(count);
    EXPECT_TRUE(pacer.MayRead(0)) << count;
  }
}

// Side 1 is the router, and has the other NIC behind a tap.
TEST_F(Hosts, CrossesARouterByTheKernelsRouteOrByOptions) {
  Succeed(On(1,
             "ip tuntap add tap0 mode tap multi_queue; ip address add 10.1.0.254/24 dev tap0;"
             "ip link set wire0 address 02:00:00:00:00:fe; sysctl -q net.ipv4.ip_forward=1"));
  const std::string behind = "--port tap:tap0 --address 10.1.0.1/24 --gateway 10.1.0.254";
  const std::string before = "--port af_packet:wire0 --address 10.0.0.9/24 ";
  ExpectVerifiedRun(before + "--gateway fd00::2", behind);
  ExpectVerifiedRun(before + "--gateway 10.0.0.77 --route 10.1.0.0/16=02:00:00:00:00:FE", behind);
  Succeed(On(0, "ip route add 10.1.0.0/24 via 10.0.0.2"));
  ExpectVerifiedRun(before, behind);
}

TEST_F(Hosts, AVlanIsClosedToOthers) {
  const std::string options = "--port af_packet:wire0 --address 10.0.0.8/24 ";
  const auto server = Serve("--port af_xdp:wire0 --address 10.0.0.9/24 --vlan 7,3 --uet-over ip");
  for (const char* vlan : {"", "--vlan 8"}) {
    EXPECT_THAT(Finish(On(0, Call("ctl probe 10.0.0.9 --timeout-ms 350 " + options + vlan))).err,
                HasSubstr("no answer"));
  }
  ExpectPingPong(*server, options + "--vlan 7 --uet-over ip");
}

// The kernel spreads the sprayed frames over the queues of a tap, and only the first has QPs.
TEST_F(Hosts, QueuesHandFramesToTheirOwner) {
  BridgeATap();
  ExpectVerifiedRun("--port af_packet:wire0 --address fd00::8/64 --queues 2",
                    "--port tap:tap0 --address fd00::9/64 --queues 3");
}

// A packet of any transport, bare but for the fields that name its owner.
TxFrame PacketFor(uint32_t qpn, const EnvelopeWriter::Spec& spec) {
  TxFrame frame;
  uint8_t* at = EnvelopeWriter(spec).Start(frame, {}, 0, roce::Bth::kSize);
  roce::Bth{.qpn = qpn}.Write(at);
  if (spec.udp_port != kDefaultUdpPort) {
    uet::Pds{.type = uet::Type::kAck,
             .destination_id = static_cast<uint16_t>(qpn >> uet::kNumbersPerPdcBits)}
        .Write(at);
  }
  return frame;
}

// No other queue is polled, so none can hand the packet over.
void ExpectStraightToOwner(Driver& sender, Driver& owner, const EnvelopeWriter::Spec& spec) {
  TxFrame frame = PacketFor(owner.info().last_qpn, spec);
  ASSERT_EQ(sender.Transmit({&frame, 1}, MonotonicNow()), 0);
  sender.Flush();
  RxFrame received;
  ASSERT_TRUE(Eventually([&] { return owner.Receive({&received, 1}, MonotonicNow()) == 1; }));
  owner.Release();
}

TEST_F(Hosts, AfPacketSteersEveryTransportToItsQueue) {
  InNewNamespace([] {
    const auto queues =
        Must(OpenEthdevQueues({.ports = {"af_packet:a0"}, .address = "10.0.0.1/24,fd00::1/64"}, 3));
    const auto sender = Must(OpenEthdev({.ports = {"af_packet:b0"},
                                         .address = "10.0.0.2/32,fd00::2/128",
                                         .gateways = {"ff:ff:ff:ff:ff:ff"}}));
    for (const auto& queue : queues) {
      for (const int family : {0, 1}) {
        const IpAddress& to = queue->info().addresses[family];
        EnvelopeWriter::Spec spec{.source = sender->info().addresses[family],
                                  .destination = to,
                                  .next_hop = sender->RouteTo(to, 0).next_hop};
        for (const uint16_t udp_port : {kDefaultUdpPort, uet::kDefaultUdpPort}) {
          for (const EvMode mode : {EvMode::kUdpPort, EvMode::kSrv6}) {
            spec.udp_port = udp_port;
            spec.mode = mode;
            ASSERT_NO_FATAL_FAILURE(ExpectStraightToOwner(*sender, *queue, spec));
          }
        }
      }
    }
  });
}

TEST_F(Hosts, AfXdpCarriesSrv6) {
  const std::string options =
      " --port af_xdp:wire0 --topology multiplane:planes=1 --vlan 5 --ev-mode ";
  ExpectVerifiedRun("--address 10.0.0.8/24" + options + "srv6",
                    "--address 10.0.0.9/24" + options + "srv6");
  ExpectVerifiedRun("--address fd00::8/64" + options + "srv6-srh",
                    "--address fd00::9/64" + options + "srv6-srh");
}

TEST_F(Hosts, AfXdpIsBusyWhileItRunsAndLeavesNothingWhenKilled) {
  auto server = Serve("--port af_xdp:wire0 --address 10.0.0.2/24");
  EXPECT_THAT(Refusal("--port af_xdp:wire0"), HasSubstr("wire0 is busy"));
  EXPECT_THAT(Succeed(On(1, "ip link show wire0")), HasSubstr("xdp"));
  server.reset();
  EXPECT_THAT(Succeed(On(1, "ip link show wire0")), Not(HasSubstr("xdp")));
}

TEST_F(Hosts, KernelPortsCanBeOpenedAgainAtOnce) {
  InNewNamespace([] {
    for (const char* port : {"af_xdp:a0", "af_packet:a0", "tap:tap0"}) {
      for (int round = 0; round < 3; ++round) {
        EXPECT_EQ(OpenEthdev({.ports = {port}, .address = "10.0.0.1/24"}).status().ToString(),
                  "OK");
      }
    }
  });
}

TEST_F(Hosts, RefusalsGiveTheCauseAndTheRemedy) {
  EXPECT_THAT(Refusal("--port af_xdp:wire0 --queues 2"), HasSubstr("ethtool -L"));
  EXPECT_THAT(Refusal("--port tap:wire0"), HasSubstr("choose another name"));
  EXPECT_THAT(Refusal("--port tap:tap0", "setpriv --bounding-set=-net_admin --inh-caps=-all"),
              HasSubstr("CAP_NET_ADMIN"));
  EXPECT_THAT(Refusal("--port af_packet:wire0 --poll-cores 1023"), HasSubstr("core 1023"));
  EXPECT_THAT(Refusal("--port af_packet:wire0", "ip link set wire0 mtu 300;"),
              AllOf(HasSubstr("MTU is 300"), HasSubstr("ip link set wire0 mtu")));
}

TEST_F(Hosts, APlaneThatLosesItsLinkIsAnnouncedAndLeft) {
  Succeed(On(0,
             "ip link add a0 up type veth peer name b0; ip link add a1 up type veth peer name b1;"
             "ip link set b0 up; ip link set b1 up"));
  const auto receiver = StartServer(On(
      0, Call("gen --listen 18515 --port af_packet:a0 --port af_packet:a1 --address 10.5.0.1/24")));
  const auto sender =
      Start(On(0, Call("gen --connect 127.0.0.1:18515 --port af_packet:b0 --port af_packet:b1 "
                       "--address 10.5.0.2/24 --verify --size 8K --rate 2k --seconds none")));
  const auto received = [](int plane) { return CountersAt("10.5.0.1").planes[plane].rx_frames; };
  ASSERT_TRUE(Eventually([&] { return received(0) > 100 && received(1) > 100; }));
  Succeed(On(0, "ip link set b1 down"));
  EXPECT_TRUE(Eventually([] {
    return CountersAt("10.5.0.1").counters[static_cast<int>(Counter::kRxEndpointRequests)] != 0;
  }));
  Succeed(On(0, "ip link set b1 up"));
  const uint64_t before = received(1);
  EXPECT_TRUE(Eventually([&] { return received(1) > before + 100; }));
  sender->Kill(SIGINT);
  const ProcessResult result = Finish(*sender);
  EXPECT_EQ(result.exit_code, 0) << result;
}

TEST(Controller, ActsOnAProgramThatHasThePorts) {
  const TemporaryDirectory directory;
  const std::string device =
      " --port memif:\"$SPRAYNIC_DIR/a\" --port memif:\"$SPRAYNIC_DIR/b\" --address ";
  const uint16_t port = FreeTcpPort();
  const auto receiver =
      StartServer(Shell(Call(absl::StrCat("gen --listen ", port, device, "10.0.0.1/24"))), port);
  const auto sender = Start(Shell(Call(absl::StrCat("gen --connect 127.0.0.1:", port, device,
                                                    "10.0.0.2/24 --rate 1k --seconds none"))));
  const auto sent = [](int plane) { return CountersAt("10.0.0.2").planes[plane].tx_frames; };
  ASSERT_TRUE(Eventually([&] { return sent(1) > 100; }));
  Succeed(Shell(Call("ctl deny port 2" + device + "10.0.0.2/24")));
  const auto await_more = [&] {
    const uint64_t before = sent(0);
    return Eventually([&] { return sent(0) > before + 200; });
  };
  ASSERT_TRUE(await_more());
  const uint64_t denied = sent(1);
  ASSERT_TRUE(await_more());
  EXPECT_EQ(sent(1), denied);
}

class Queues : public Verbs, public ::testing::WithParamInterface<const char*> {
 protected:
  Queues() {
    for (const auto& [name, value] : kVariables) setenv(name, value, 1);
    setenv("SPRAYNIC_TRANSPORT", GetParam(), 1);
  }
  ~Queues() override {
    for (const auto& [name, value] : kVariables) unsetenv(name);
  }

  static constexpr std::array<std::pair<const char*, const char*>, 3> kVariables = {
      {{"SPRAYNIC_PORT", "net_null0,no-rx=1"},
       {"SPRAYNIC_ADDRESS", "10.0.0.1/24"},
       {"SPRAYNIC_QUEUES", "3"}}};
};

INSTANTIATE_TEST_SUITE_P(, Queues, ::testing::Values("uet", "roce", "mrc"),
                         [](const auto& test) { return test.param; });

// The second pair has a queue in common with the first.
TEST_P(Queues, ContextsOnDifferentQueuesWorkInParallel) {
  std::array<Loopback, 2> pairs = {Loopback(1 << 20), Loopback(1 << 20)};
  {
    const auto run = [](Loopback& pair) {
      for (int i = 0; i < 20; ++i) ASSERT_EQ(pair.Write(), IBV_WC_SUCCESS);
    };
    const std::jthread other(run, std::ref(pairs[1]));
    run(pairs[0]);
  }
  for (const Loopback& pair : pairs) EXPECT_TRUE(pair.Delivered());
  EXPECT_EQ(pairs[0].receiver.Count("rx_payload_bytes"), 20 << 20);
  EXPECT_EQ(pairs[0].receiver.Count("tx_payload_bytes"), 0);
  EXPECT_EQ(pairs[1].sender.Count("drop_unknown_qp"), 0);
}

TEST(PciPort, IsCheckedBeforeDpdkStarts) {
  namespace fs = std::filesystem;
  const TemporaryDirectory root;
  const auto verdict = [&](const std::vector<std::string>& eal_args = {}) {
    return ethdev::CheckPort(Must(ethdev::PortSpec::Parse(" 3B:0.1 ")), eal_args, root.path())
        .ToString();
  };
  EXPECT_THAT(verdict(), HasSubstr("no such PCI device"));
  const fs::path device = root.path() / "sys/bus/pci/devices/0000:3b:00.1";
  fs::create_directories(device);
  fs::create_symlink("../drivers/ice", device / "driver");
  EXPECT_THAT(verdict(), AllOf(HasSubstr("kernel's ice"), HasSubstr("=vfio-pci 0000:3b:00.1")));
  fs::remove(device / "driver");
  fs::create_symlink("../drivers/vfio-pci", device / "driver");
  EXPECT_THAT(verdict(), HasSubstr("dpdk-hugepages.py"));
  EXPECT_EQ(verdict({"--no-huge"}), "OK");
  const fs::path pages = root.path() / "sys/kernel/mm/hugepages/hugepages-2048kB";
  fs::create_directories(pages);
  std::ofstream(pages / "nr_hugepages") << "512\n";
  EXPECT_EQ(verdict(), "OK");
}

}  // namespace
}  // namespace spraynic::testing
