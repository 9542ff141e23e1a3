// Debian's programs that use the connection manager, with the devices' counters as proof.
#include <ifaddrs.h>
#include <net/if.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/rdmacm/socket_address.h"
#include "tests/cli/installation.h"

namespace spraynic::testing {
namespace {

using Json = nlohmann::json;
using ::testing::HasSubstr;

constexpr char kPingServer[] = "rping -s -V -C 100 -S 4000 -a ::";
constexpr char kPingClient[] = "rping -c -V -C 100 -S 4000 -a ";
constexpr uint64_t kPingBytes = 100 * 4000;

// The library starts its thread once the first listener has its port.
bool Listens(const Process& server) {
  std::error_code ended;
  for (const auto& task :
       std::filesystem::directory_iterator(absl::StrCat("/proc/", server.pid(), "/task"), ended)) {
    std::string name;
    if (std::ifstream(task.path() / "comm") >> name && name == "spraynic-cm") return true;
  }
  return false;
}

std::optional<std::string> AddressOfAnInterface() {
  ifaddrs* list = nullptr;
  std::optional<std::string> found;
  if (getifaddrs(&list) != 0) return found;
  for (const ifaddrs* each = list; each != nullptr && !found; each = each->ifa_next) {
    if (rdmacm::SizeOf(each->ifa_addr) == sizeof(sockaddr_in) &&
        (each->ifa_flags & IFF_LOOPBACK) == 0) {
      found = rdmacm::IpOf(*each->ifa_addr).ToString();
    }
  }
  freeifaddrs(list);
  return found;
}

class CmPrograms : public InstalledTest {
 protected:
  // `words` are more options, and the program. Its counters go to the file `name`.
  Command Side(const std::string& name, const std::string& words) const {
    std::filesystem::remove(File(name));
    return Installed(absl::StrCat("run --stats ", File(name), " ", options_, " ", words));
  }

  std::unique_ptr<Process> Serve(const std::string& words,
                                 const std::string& name = "server") const {
    std::unique_ptr<Process> server = Start(Side(name, words));
    Eventually([&] { return Listens(*server) || !server->Running(); });
    return server;
  }

  // Of all the processes that wrote to the file.
  uint64_t Count(const std::string& name, const char* counter) const {
    uint64_t total = 0;
    std::ifstream lines(File(name));
    for (std::string line; std::getline(lines, line);) {
      total += Json::parse(line).at("counters").at(counter).get<uint64_t>();
    }
    return total;
  }

  static void ExpectSuccess(Process& process) {
    const ProcessResult result = Finish(process);
    EXPECT_EQ(result.exit_code, 0) << result;
    EXPECT_FALSE(result.left_children);
  }

  // Each device must receive `bytes`, besides one datagram of the CM.
  void ExpectExchange(const std::string& server_words, const std::string& client_words,
                      uint64_t bytes) const {
    SCOPED_TRACE(client_words);
    const std::unique_ptr<Process> server = Serve(server_words);
    ExpectSuccess(*Start(Side("client", client_words)));
    ExpectSuccess(*server);
    for (const char* side : {"server", "client"}) {
      EXPECT_GE(Count(side, "rx_payload_bytes"), bytes + 256) << side;
    }
  }

  void ExpectPing(const std::string& client_arguments) const {
    ExpectExchange(kPingServer, kPingClient + client_arguments, kPingBytes);
  }

  std::string options_;
};

class OnEachFabric : public CmPrograms, public ::testing::WithParamInterface<bool> {
 protected:
  OnEachFabric() {
    Succeed(absl::StrCat("fabric create lab", GetParam() ? " --loss 0.01 --reorder 0.01" : ""));
    options_ = "--fabric lab";
  }
};

INSTANTIATE_TEST_SUITE_P(, OnEachFabric, ::testing::Bool(),
                         [](const auto& instance) { return instance.param ? "Faulty" : "Clean"; });

TEST_P(OnEachFabric, RpingByEveryKindOfAddress) {
  ExpectPing("127.0.0.1");
  ExpectPing("::1");
  ExpectPing("10.200.0.1");
  ExpectPing("fd53:5052:4159::1");
  const Json lost =
      Json::parse(Succeed("fabric show lab --json")).at("counters").at("injected_loss");
  EXPECT_EQ(lost > 0, GetParam());
}

TEST_P(OnEachFabric, RpingByTheMachinesOwnAddress) {
  const std::optional<std::string> address = AddressOfAnInterface();
  if (!address) GTEST_SKIP() << "this machine has no IPv4 address but loopback";
  ExpectExchange("rping -s -V -C 100 -S 4000 -a " + *address, kPingClient + *address, kPingBytes);
}

TEST_P(OnEachFabric, RpingWithItsOwnQps) {
  ExpectExchange(absl::StrCat(kPingServer, " -q"), absl::StrCat(kPingClient, "127.0.0.1 -q"),
                 kPingBytes);
}

TEST_P(OnEachFabric, Ucmatose) {
  ExpectExchange("ucmatose -c 50", "ucmatose -c 50 -s 127.0.0.1", 50 * 10 * 100);
  ExpectExchange("ucmatose -m", "ucmatose -m -s 127.0.0.1", 10 * 100);
}

TEST_P(OnEachFabric, SynchronousExamples) { ExpectExchange("rdma_server", "rdma_client", 16); }

TEST_P(OnEachFabric, Perftest) {
  const std::string test = "ib_write_bw -R -F -n 64";
  ExpectExchange(test, test + " 127.0.0.1", 0);
  EXPECT_GE(Count("server", "rx_payload_bytes"), 64 * 65536);
}

TEST_P(OnEachFabric, Qperf) {
  const uint16_t port = FreeTcpPort();
  const std::string qperf = absl::StrCat("qperf -lp ", port);
  const std::unique_ptr<Process> server = Start(Side("server", qperf));
  ASSERT_TRUE(WaitUntilListening(*server, port)) << server->err();
  ExpectSuccess(*Start(Side("client", qperf + " 127.0.0.1 -to 60 -t 1 -cm1 rc_lat")));
  EXPECT_GT(Count("client", "rx_messages"), 10);
}

// Neither of these sends anything twice.
TEST_F(CmPrograms, Udaddy) { ExpectExchange("udaddy", "udaddy -s 127.0.0.1", 10 * 100); }

TEST_F(CmPrograms, Mckey) {
  // Each waits three seconds after joining, and only then does the sender start.
  const std::unique_ptr<Process> receiver =
      Start(Side("receiver", "stdbuf -oL mckey -m 239.1.2.3"));
  ASSERT_TRUE(Eventually([&] { return absl::StrContains(receiver->out(), "joined"); }));
  ExpectSuccess(*Start(Side("sender", "mckey -m 239.1.2.3 -s")));
  ExpectSuccess(*receiver);
  EXPECT_EQ(Count("receiver", "rx_payload_bytes"), 10 * 100);
}

TEST_F(CmPrograms, ProcessesShareAHost) {
  options_ = "--host 5";
  const std::unique_ptr<Process> bystander = Serve("rping -s -p 9", "bystander");
  ExpectPing("127.0.0.1");
  EXPECT_THAT(Finish(Side("second", "rping -s -p 9")).err, HasSubstr("Address already in use"));
  EXPECT_TRUE(bystander->Running());
}

TEST_F(CmPrograms, ConnectsMrcQps) {
  options_ = "--transport mrc";
  const std::unique_ptr<Process> server = Serve(kPingServer);
  // It gets as far as its first Send.
  EXPECT_THAT(Finish(Side("client", absl::StrCat(kPingClient, "127.0.0.1"))).err,
              HasSubstr("MRC does not have Send"));
  ExpectExchange("ucmatose -C 0 -p 9", "ucmatose -C 0 -p 9 -s 127.0.0.1", 0);
}

TEST_F(CmPrograms, OnADpdkPortTheAddressIsThePeers) {
  options_ = "--port memif:" + File("memif.sock");
  const std::string client = "--address 10.9.0.2/24 rping -c -V -C 100 -S 4000 -a 10.9.0.1";
  ExpectExchange(absl::StrCat("--address 10.9.0.1/24 ", kPingServer), client, kPingBytes);

  const std::unique_ptr<Process> server = Serve("--address 10.9.0.1/24 rping -s -p 9");
  EXPECT_THAT(Finish(Side("client", client)).err, HasSubstr("RDMA_CM_EVENT_REJECTED, error 8"));
}

TEST(Librdmacm, ExportsWhatTheSystemsDoes) {
  const auto exports = [](const char* library) -> std::set<std::string> {
    return absl::StrSplit(Finish({.argv = {"nm", "-D", "--defined-only", "-j", library}}).out,
                          '\n');
  };
  const std::set<std::string> stock = exports(SPRAYNIC_SYSTEM_RDMACM);
  EXPECT_THAT(stock, ::testing::Contains("rdma_establish@@RDMACM_1.2"));
  EXPECT_THAT(exports(SPRAYNIC_BUILD_DIR "/lib/rdmacm/librdmacm.so"),
              ::testing::ContainerEq(stock));
}

}  // namespace
}  // namespace spraynic::testing
