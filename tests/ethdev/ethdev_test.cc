#include <gmock/gmock.h>
#include <malloc.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <thread>

#include "absl/strings/match.h"
#include "tests/ethdev/station.h"
#include "tests/support/process.h"

namespace spraynic::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using Words = std::vector<std::string>;

// Hosts 1 and 2 are each other's peers.
Command Peer(const std::string& mode, int host, const Words& ports) {
  Command command{.argv = {std::getenv("ETHDEV_PEER"), mode,
                           "10.0.0." + std::to_string(host) + "/24",
                           "10.0.0." + std::to_string(3 - host)}};
  command.argv.insert(command.argv.end(), ports.begin(), ports.end());
  return command;
}

bool Says(const Process& process, const char* text) {
  Eventually([&] { return absl::StrContains(process.out(), text) || !process.Running(); });
  return absl::StrContains(process.out(), text);
}

std::unique_ptr<Process> StartReady(const Command& command) {
  std::unique_ptr<Process> process = Start(command);
  if (!Says(*process, "ready")) throw std::runtime_error(process->err());
  return process;
}

std::string Refusal(const EthdevOptions& options) {
  return std::string(OpenEthdev(options).status().message());
}

size_t OpenDescriptors() {
  return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/fd"));
}

class Memif : public ::testing::Test {
 protected:
  std::string Socket(const char* name = "a") const { return directory_.path() / name; }
  std::string Port(const char* name = "a") const { return "memif:" + Socket(name); }
  static Station Open(const Words& ports) {
    return {{.ports = ports, .address = "10.0.0.1/24"}, "10.0.0.2"};
  }
  Station Open() const { return Open({Port()}); }

  // Keeps bursts going both ways until `done`.
  static bool FloodUntil(Station& station, const std::function<bool()>& done) {
    for (const Nanos end = MonotonicNow() + kPatience; MonotonicNow() < end;) {
      if (station.HasRoom()) station.Send(0, 16);
      station.Receive();
      if (done()) return true;
    }
    return false;
  }

  // A bare socket, bound to Socket() or connected to it.
  int Attach(decltype(&connect) how) const {
    sockaddr_un address{.sun_family = AF_UNIX};
    Socket().copy(address.sun_path, sizeof address.sun_path - 1);
    const int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    EXPECT_EQ(how(fd, reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
    return fd;
  }

  TemporaryDirectory directory_;
};

TEST_F(Memif, CarriesFramesAsServerOnTwoPlanes) {
  Station station = Open({Port("a"), " MEMIF: " + Socket("b") + " "});
  EXPECT_EQ(station.driver().LivePorts(MonotonicNow()), 0);
  EXPECT_EQ(station.driver().info().max_frame_size, kMaxFrameSize);
  EXPECT_NE(station.driver().PortMac(0), station.driver().PortMac(1));
  const auto peer = StartReady(Peer("echo", 2, {Port("a"), Port("b")}));
  EXPECT_TRUE(station.Ping(5000));
}

TEST_F(Memif, ReopensAsClientWithoutLeaks) {
  const auto peer = StartReady(Peer("echo", 2, {Port()}));
  size_t descriptors = 0;
  for (int round = 0; round < 20; ++round) {
    ASSERT_TRUE(Open().Ping(200)) << "round " << round;
    {
      const Station server = Open({Port("b")});
    }
    if (round == 0) descriptors = OpenDescriptors();
  }
  EXPECT_EQ(OpenDescriptors(), descriptors);
  EXPECT_FALSE(std::filesystem::exists(Socket("b")));
}

TEST_F(Memif, ProcessesThatStartTogetherAgreeOnRolesOverAStaleSocket) {
  close(Attach(bind));
  const auto echo = Start(Peer("echo", 2, {Port()}));
  const ProcessResult ping = Finish(Peer("ping", 1, {Port()}));
  EXPECT_EQ(ping.exit_code, 0) << ping;
}

TEST_F(Memif, HoldsBackWithoutLossUntilThePeerHasStalledForLong) {
  Station receiver({.ports = {Port()}, .address = "10.0.0.2/24"}, "10.0.0.1");
  Station sender = Open();
  // A burst is longer than a queue's stock of borrowed frames.
  constexpr uint32_t kBurst = 23;
  for (const uint32_t first : {0U, Station::kFirstInTrains}) {
    uint32_t next = first;
    for (; sender.HasRoom(); next += kBurst) {
      ASSERT_LT(next - first, 10000);
      ASSERT_EQ(sender.Send(next, kBurst), 0);
    }
    ASSERT_NE(next, first);
    for (uint32_t expected = first, polls = 0; expected < next; ++polls) {
      ASSERT_LT(polls, 1'000'000);
      for (const Station::Arrival& arrival : receiver.Receive()) {
        ASSERT_TRUE(arrival.intact);
        ASSERT_EQ(arrival.number, expected++);
      }
      sender.Receive();
    }
  }

  while (sender.HasRoom()) sender.Send(0, 16);
  EXPECT_TRUE(Eventually([&] { return sender.HasRoom(); }));
  sender.Send(0, 16);
  EXPECT_TRUE(sender.HasRoom());
}

// A NIC asks for a route to the source of any frame that it answers, and sources can be made up.
TEST_F(Memif, KeepsOnlySoManyDestinationsAndStillReachesNewOnes) {
  constexpr uint32_t kStrangers = 100'000;
  std::unique_ptr<Driver> driver = Must(OpenEthdev({.ports = {Port()}, .address = "10.0.0.1/8"}));
  uint32_t stranger = 0x0a010000;
  std::set<NextHop> next_hops;
  const auto meet = [&, &met = *driver](uint32_t count) {
    while (count-- > 0) next_hops.insert(met.RouteTo(IpAddress::FromV4(stranger++), 0).next_hop);
    const auto heap = mallinfo2();
    return std::pair(next_hops.size(), heap.uordblks + heap.hblkhd);
  };
  const auto [hops_before, bytes_before] = meet(kStrangers);
  const auto [hops_after, bytes_after] = meet(2 * kStrangers);
  EXPECT_EQ(hops_after, hops_before);
  EXPECT_LT(bytes_after, bytes_before + kStrangers);

  Station sender(std::move(driver), "10.0.0.2");
  Station receiver({.ports = {Port()}, .address = "10.0.0.2/8"}, "10.0.0.1");
  const auto arrives_addressed = [&] {
    sender.Receive();
    if (sender.HasRoom()) sender.Send(0, 1);
    bool addressed = false;
    for (int burst = 0; burst < 1000; ++burst) {
      for (const auto& arrival : receiver.Receive())
        addressed |= arrival.intact && !arrival.broadcast;
    }
    return addressed;
  };
  EXPECT_TRUE(Eventually(arrives_addressed));
  meet(kStrangers / 4);  // Enough for the receiver to be forgotten.
  EXPECT_TRUE(Eventually(arrives_addressed));
}

TEST_F(Memif, APeersLastFramesOutliveIt) {
  Station receiver({.ports = {Port()}, .address = "10.0.0.2/24"}, "10.0.0.1");
  {
    Station sender = Open();
    ASSERT_TRUE(Eventually([&] { return sender.Linked() && receiver.Linked(); }));
    ASSERT_EQ(sender.Send(0, 40), 0);
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(2));  // For the news of its leaving.
  size_t received = 0;
  while (receiver.Linked()) received += receiver.Receive().size();
  for (size_t more = 1; more != 0; received += more) more = receiver.Receive().size();
  EXPECT_EQ(received, 40);
}

TEST_F(Memif, OutlivesPeersKilledInMidBurstInEitherRole) {
  for (const char* role : {",role=server", ",role=client"}) {
    Station station = Open({Port() + role});
    for (int round = 0; round < 5; ++round) {
      const auto peer = StartReady(Peer("flood", 2, {Port()}));
      ASSERT_TRUE(FloodUntil(station, [&] { return !station.Receive().empty(); })) << role;
      peer->Kill();
      ASSERT_TRUE(FloodUntil(station, [&] { return !station.Linked(); })) << role;
    }
    const auto peer = StartReady(Peer("echo", 2, {Port()}));
    while (!station.Receive().empty()) continue;
    EXPECT_TRUE(station.Ping(200)) << role;
  }
}

TEST_F(Memif, ServerOutlivesManyClientsThatLeaveInMidBurst) {
  const auto peer = StartReady(Peer("flood", 2, {Port()}));
  for (int round = 0; round < 100; ++round) {
    Station station = Open();
    ASSERT_TRUE(
        FloodUntil(station, [&] { return !station.Receive().empty() || !peer->Running(); }));
    ASSERT_TRUE(peer->Running()) << "round " << round;
  }
}

TEST_F(Memif, ServerOutlivesAClientThatDiesBeforeItIsGreeted) {
  const auto peer = StartReady(Peer("echo", 2, {Port()}));
  peer->Kill(SIGSTOP);
  close(Attach(connect));
  peer->Kill(SIGCONT);
  EXPECT_TRUE(Open().Ping(200));
  EXPECT_TRUE(peer->Running());
}

TEST_F(Memif, AClientWaitsQuietlyForItsServer) {
  const auto peer = StartReady(Peer("echo", 2, {Port() + ",Role=Client"}));
  ASSERT_TRUE(Says(*peer, "link down"));
  EXPECT_TRUE(Open().Ping(200));
  EXPECT_EQ(peer->err(), "");
}

TEST_F(Memif, RefusesAThirdProcess) {
  const auto peer = StartReady(Peer("echo", 2, {Port()}));
  Station station = Open();
  EXPECT_THAT(Finish(Peer("open", 1, {Port()})).err, HasSubstr("joins just two"));
  EXPECT_THAT(Finish(Peer("open", 1, {Port() + ",role=server"})).err, HasSubstr("has a server"));
  EXPECT_TRUE(station.Ping(200));
}

TEST_F(Memif, LoopsBackItsOwnAddress) {
  const auto peer = StartReady(Peer("echo", 2, {Port()}));
  Station station({.ports = {Port()}, .address = "fd00::1/64"}, "fd00::1");
  EXPECT_TRUE(station.Ping(1000));
  EXPECT_THAT(peer->out(), Not(HasSubstr("stray")));
}

TEST_F(Memif, MulticastGoesOutAndComesBack) {
  Station listener({.ports = {Port()}, .address = "10.0.0.2/24"}, "10.0.0.1");
  Station sender({.ports = {Port()}, .address = "10.0.0.1/24"}, "239.129.2.3");
  ASSERT_TRUE(Eventually([&] { return sender.Linked() && listener.Linked(); }));
  ASSERT_EQ(sender.Send(0, 1), 0);
  for (Station* station : {&listener, &sender}) {
    RxFrame frame;
    ASSERT_TRUE(
        Eventually([&] { return station->driver().Receive({&frame, 1}, MonotonicNow()) == 1; }));
    EXPECT_EQ(LoadRaw<MacAddress>(frame.bytes.data()), (MacAddress{0x01, 0x00, 0x5e, 1, 2, 3}));
    station->driver().Release();
  }
}

TEST_F(Memif, UsesThePortsOfEalArguments) {
  const std::string device = "--vdev=net_memif0,role=server,socket-abstract=no,bsize=4608,socket=";
  const auto peer = StartReady(Peer("echo", 2, {"--", device + Socket()}));
  EXPECT_TRUE(Open().Ping(200));
  EXPECT_THAT(Finish(Peer("open", 1, {"--", "--no-pci"})).err, HasSubstr("made 0 free ports"));
  EXPECT_THAT(Finish(Peer("open", 1, {"--", "--bogus"})).err, HasSubstr("cannot start DPDK"));
}

TEST_F(Memif, LeavesTheCallersAffinityAlone) {
  cpu_set_t before;
  cpu_set_t after;
  sched_getaffinity(getppid(), sizeof before, &before);
  const Station station = Open();
  sched_getaffinity(0, sizeof after, &after);
  EXPECT_TRUE(CPU_EQUAL(&before, &after));
}

TEST_F(Memif, NapsLengthenWhenIdleAndAnInterruptEndsThem) {
  Station station = Open();
  Driver& driver = station.driver();
  driver.Wait(0);  // Takes any earlier interrupt.
  const Nanos now = MonotonicNow();
  const Nanos first_nap = driver.PrepareToWait(now) - now;
  EXPECT_GT(first_nap, 0);
  EXPECT_GE(driver.PrepareToWait(now + kPatience) - (now + kPatience), kMillisecond);
  const std::jthread other([&] { driver.Interrupt(); });
  driver.Wait(now + kPatience);
  EXPECT_LT(MonotonicNow(), now + kPatience);
}

TEST_F(Memif, RoutesFollowTheTopologyAndTheHostPart) {
  EXPECT_FALSE(Open().driver().info().source_routed);
  const auto driver = Must(OpenEthdev({.ports = {Port()},
                                       .address = "fd00::1/64, 10.0.0.1/24",
                                       .topology = "multiplane:planes=1,radix=4"}));
  EXPECT_TRUE(driver->info().source_routed);
  EXPECT_EQ(driver->info().addresses[0].ToString(), "10.0.0.1");
  const auto hops = [&](const char* to) {
    return driver->RouteTo(Must(IpAddress::Parse(to)), 0).usids.hop_count;
  };
  EXPECT_EQ(hops("10.0.0.2"), 2);
  EXPECT_EQ(hops("10.0.0.3"), 4);
  EXPECT_EQ(hops("fd00::3"), 4);
}

TEST_F(Memif, ExplainsBadInput) {
  const auto with_ports = [](const Words& ports) {
    return Refusal({.ports = ports, .address = "10.0.0.1/24"});
  };
  EXPECT_THAT(with_ports({}), HasSubstr("no port was named"));
  EXPECT_THAT(with_ports({"wire9"}), AllOf(HasSubstr("'wire9'"), HasSubstr("af_packet:IFACE")));
  EXPECT_THAT(with_ports({"memif:"}), HasSubstr("memif:SOCKET"));
  EXPECT_THAT(with_ports({"net_nothing0"}), HasSubstr("'net_nothing0': cannot create"));
  EXPECT_THAT(with_ports({Port(), Port()}), HasSubstr("named twice"));
  EXPECT_THAT(with_ports(Words(9, Port())), HasSubstr("at most 8"));
  EXPECT_THAT(with_ports({Port() + ",role=boss"}), HasSubstr("server or client"));
  EXPECT_THAT(with_ports({Port() + ",rsize=99"}), HasSubstr("Invalid ring size"));
  EXPECT_THAT(with_ports({Port() + ",rsise=9"}), HasSubstr("rsise"));
  EXPECT_THAT(with_ports({Port("no/such")}), HasSubstr("No such file"));
  EXPECT_THAT(with_ports({Port() + std::string(108, 'x')}), HasSubstr("at most 107"));
  std::ofstream(Socket("notes")) << "precious";
  EXPECT_THAT(with_ports({Port("notes")}), HasSubstr("not a socket"));
  EXPECT_EQ(std::filesystem::file_size(Socket("notes")), 8);

  for (const char* address :
       {"", "10.0.0.1", "10.0.0.1/33", "host/24", "224.0.0.1/24", "10.0.0.1/24,10.0.0.2/24"}) {
    EXPECT_THAT(Refusal({.ports = {Port()}, .address = address}), HasSubstr("IP/LEN")) << address;
  }
  EXPECT_THAT(
      Refusal({.ports = {Port()}, .address = "10.0.0.1/24", .topology = "multiplane:planes=2"}),
      HasSubstr("one port for each plane"));
  EXPECT_THAT(
      Refusal(
          {.ports = {Port()}, .address = "10.0.0.9/24", .topology = "multiplane:planes=1,radix=4"}),
      HasSubstr("from 1 to 8"));
}

class Veth : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const auto reason = VethPair::Unavailable()) GTEST_SKIP() << *reason;
  }

  static void Run(const VethPair& pair, int side, const Words& argv) {
    const ProcessResult result = Finish(pair.Inside(side, {.argv = argv}));
    ASSERT_EQ(result.exit_code, 0) << result;
  }

  static void ExpectPing(const VethPair& pair, const std::string& port) {
    const ProcessResult ping = Finish(pair.Inside(0, Peer("ping", 1, {port})));
    EXPECT_EQ(ping.exit_code, 0) << ping;
  }

  const std::string interface_ = VethPair::kInterface;
  const std::string af_packet_ = "af_packet:" + interface_;
};

TEST_F(Veth, AfPacketCarriesJumboFramesBesideTheHostsTraffic) {
  const VethPair pair(9000);
  pair.AddAddress(0, "10.9.0.1/24");
  pair.AddAddress(1, "10.9.0.2/24");
  Run(pair, 1, {"ip", "link", "set", interface_, "promisc", "on"});
  const auto echo = StartReady(pair.Inside(1, Peer("echo", 2, {af_packet_})));
  // Brings ARP, UDP and ICMP, in both directions.
  Run(pair, 0, {"bash", "-c", "echo hello > /dev/udp/10.9.0.2/9"});
  ExpectPing(pair, af_packet_);
  EXPECT_THAT(echo->out(), AllOf(HasSubstr("frames of 4320"), Not(HasSubstr("stray"))));
  EXPECT_GT(pair.Statistic(0, "tx_bytes"), 2000 / 3 * 4096);
  EXPECT_THAT(Finish(pair.Inside(1, {.argv = {"ip", "link"}})).out, HasSubstr("PROMISC"));
}

TEST_F(Veth, AfPacketFollowsTheMtuAndTheLink) {
  const VethPair pair;
  const auto echo = StartReady(pair.Inside(1, Peer("echo", 2, {af_packet_})));
  EXPECT_THAT(echo->out(), HasSubstr("frames of 1514"));
  Run(pair, 1, {"ip", "link", "set", interface_, "down"});
  ASSERT_TRUE(Says(*echo, "link down"));
  Run(pair, 1, {"ip", "link", "set", interface_, "up"});
  ASSERT_TRUE(Says(*echo, "link up"));
  ExpectPing(pair, af_packet_);
}

TEST_F(Veth, AfXdpCarriesFrames) {
  const VethPair pair;
  const auto echo = Start(pair.Inside(1, Peer("echo", 2, {"af_xdp:" + interface_})));
  if (!Says(*echo, "ready")) GTEST_SKIP() << "no AF_XDP here: " << echo->err();
  ExpectPing(pair, "af_xdp:" + interface_);
}

TEST_F(Veth, TapCarriesFramesToAPacketSocketOnItsKernelEnd) {
  if (access("/dev/net/tun", W_OK) != 0) GTEST_SKIP() << "/dev/net/tun cannot be opened";
  const VethPair pair;
  const auto echo = StartReady(pair.Inside(0, Peer("echo", 2, {"tap:tap7"})));
  ExpectPing(pair, "af_packet:tap7");
}

TEST_F(Veth, ErrorsNameThePortTheUsableOnesAndTheRemedy) {
  const VethPair pair;
  const auto refusal = [&](const std::string& port, const Words& prefix = {}) {
    Command command = Peer("open", 1, {port});
    command.argv.insert(command.argv.begin(), prefix.begin(), prefix.end());
    const ProcessResult result = Finish(pair.Inside(0, command));
    EXPECT_EQ(result.exit_code, 1) << result;
    return result.err;
  };
  EXPECT_THAT(refusal("af_packet:wire9"),
              AllOf(HasSubstr("'af_packet:wire9'"), HasSubstr("usable interfaces: " + interface_)));
  EXPECT_THAT(refusal("af_packet:lo"), HasSubstr("not Ethernet"));
  EXPECT_THAT(refusal(af_packet_, {"setpriv", "--bounding-set=-net_raw", "--inh-caps=-all"}),
              HasSubstr("CAP_NET_RAW"));
  Run(pair, 0, {"ip", "link", "set", interface_, "down"});
  EXPECT_THAT(refusal(af_packet_), HasSubstr("ip link set " + interface_ + " up"));
}

TEST(BareMemif, VerifiesWhatItMeasures) {
  const TemporaryDirectory directory;
  const std::string cpu = std::to_string(sched_getcpu());
  const ProcessResult result = Finish(
      Command{.argv = {std::getenv("BARE_MEMIF"), "--seconds", "0.2", "--cpus", cpu + "," + cpu}});
  EXPECT_EQ(result.exit_code, 0) << result;
  EXPECT_THAT(result.out, HasSubstr("Gb/s"));
}

}  // namespace
}  // namespace spraynic::testing
