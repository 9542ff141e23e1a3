// Our RoCEv2 and connection manager against Linux's, with ours as the client and as the server.
#include <gmock/gmock.h>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "tests/interop/guest.h"

namespace spraynic::testing {
namespace {

struct Program {
  const char* name;
  // In these, PORT is a free port and GID the index of this end's IPv4 GID. SERVER4 and SERVER6 are
  // the server's RDMA addresses, and SERVER_TCP is the address of its kernel.
  std::string server;
  std::string client;
  uint64_t least_payload;  // That our NIC must send or place.
  bool lossy = false;
};

void PrintTo(const Program& program, std::ostream* stream) { *stream << program.name; }

Program OverTcp(const char* name, const std::string& line, uint64_t least_payload) {
  return {name, line + " -p PORT", line + " -p PORT SERVER_TCP", least_payload};
}

Program PingPong(const char* name, const std::string& program, int size) {
  return OverTcp(name, absl::StrCat(program, " -g GID -c -e -n 50 -s ", size), 2 * 50 * size);
}

// The long ACK timeout is for a guest that a loaded machine leaves waiting.
Program Bandwidth(const char* name, const std::string& program, int size) {
  return OverTcp(name, program + " -F -x GID -u 18 -n 200", 200 * size);
}

std::vector<Program> Programs() {
  return {
      PingPong("RcPingPong", "ibv_rc_pingpong", 5000),
      PingPong("UcPingPong", "ibv_uc_pingpong", 5000),
      PingPong("UdPingPong", "ibv_ud_pingpong", 1000),
      Bandwidth("WriteBw", "ib_write_bw", 65536),
      Bandwidth("ReadBw", "ib_read_bw", 65536),
      Bandwidth("SendBw", "ib_send_bw", 65536),
      Bandwidth("AtomicBw", "ib_atomic_bw", 8),
      {"Rping", "rping -s -V -C 20 -S 9999 -p PORT", "rping -c -V -C 20 -S 9999 -p PORT -a SERVER4",
       2 * 20 * 9999},
      {"Udaddy", "udaddy", "udaddy -s SERVER4", 2000},
      {"OperationsOnIpv6", "OPERATIONS serve SERVER6 PORT",
       "OPERATIONS connect SERVER6 PORT bad-key", 600'000},
      // Of Writes and Sends, since a Read that is asked for again counts only as retransmissions.
      {"OperationsWithLoss", "OPERATIONS serve SERVER4 PORT", "OPERATIONS connect SERVER4 PORT",
       400'000, true},
  };
}

// Only RC opcodes are dropped, because Linux takes many seconds to repeat a CM message.
constexpr const char* kAddLossyBridge = R"(
  ip link add name lossy up type bridge
  ip link add name near mtu 4400 up type veth peer name far mtu 4400
  ip link set dev far master lossy up
  ip link set dev roce master lossy
  nft 'add table bridge loss
       add chain bridge loss forward { type filter hook forward priority 0; }
       add rule bridge loss forward udp dport 4791 @th,64,8 < 32 numgen random mod 100 < 3 counter drop')";

class SoftRoce : public GuestTest, public ::testing::WithParamInterface<std::tuple<Program, bool>> {
 protected:
  struct End {
    std::string ipv4, ipv6, tcp_address, gid_index;
  };

  void SetUp() override {
    GuestTest::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    static const std::string once = guest().Shell(R"(
      ip link set roce up
      ip address add 10.1.0.1/24 dev roce
      rdma link add rxe0 type rxe netdev roce
      ip address add fd01::1/64 dev roce nodad)");
    if (!program_.lossy) return;
    if (auto reason =
            UnlessNamespaceRuns(std::string("ip tuntap add roce mode tap") + kAddLossyBridge)) {
      GTEST_SKIP() << *reason;
    }
    outside().Shell(kAddLossyBridge);
    bridged_ = true;
  }

  ~SoftRoce() override {
    if (bridged_) outside().Shell("ip link delete lossy; ip link delete near; nft flush ruleset");
  }

  Command Fill(const std::string& line, const End& self) const {
    const End& server = we_serve_ ? ours_ : theirs_;
    Command command = Words({}, absl::StrReplaceAll(line, {{"PORT", absl::StrCat(port_)},
                                                           {"GID", self.gid_index},
                                                           {"SERVER4", server.ipv4},
                                                           {"SERVER6", server.ipv6},
                                                           {"SERVER_TCP", server.tcp_address}}));
    if (command.argv[0] == "OPERATIONS") command.argv[0] = kOperations;
    return command;
  }

  Command OnOurNic(const std::string& line) const {
    Command command =
        Words({SpraynicPath(), "run", "--stats", stats_},
              absl::Substitute("--transport roce --port af_packet:$0 --address $1/24,$2/64 --",
                               program_.lossy ? "near" : "roce", ours_.ipv4, ours_.ipv6));
    for (const std::string& word : Fill(line, ours_).argv) command.argv.push_back(word);
    return command;
  }

  std::unique_ptr<Process> StartServer() const {
    const Command server = we_serve_ ? OnOurNic(program_.server) : Fill(program_.server, theirs_);
    const Place& place = we_serve_ ? static_cast<const Place&>(outside()) : guest();
    if (absl::StrContains(program_.client, "SERVER_TCP")) return place.StartListener(server, port_);
    if (!we_serve_) return guest().StartUntil(server, "rdma resource show cm_id | grep -q LISTEN");
    std::unique_ptr<Process> process = Start(outside().Inside(server));
    EXPECT_TRUE(WaitUntilOurCmListens(*process)) << process->err();
    return process;
  }

  // New for each test, so that the guest never has an old neighbour entry for our NIC.
  static inline int serial_ = 1;
  const int number_ = ++serial_;
  const uint16_t port_ = 18500 + number_;

  const Program program_ = std::get<0>(GetParam());
  const bool we_serve_ = std::get<1>(GetParam());
  const End ours_{absl::StrCat("10.1.0.", number_), absl::StrCat("fd01::", number_),
                  Guest::kOutsideAddress, "0"};
  const End theirs_{"10.1.0.1", "fd01::1", Guest::kAddress, "1"};
  const std::string stats_ = directory_.path() / "stats";
  bool bridged_ = false;
};

TEST_P(SoftRoce, Runs) {
  const std::unique_ptr<Process> server = StartServer();
  const ProcessResult client = Finish(we_serve_ ? guest().Inside(Fill(program_.client, theirs_))
                                                : outside().Inside(OnOurNic(program_.client)));
  ASSERT_EQ(client.exit_code, 0) << client << "\nthe server:\n" << server->out() << server->err();
  const ProcessResult served = Finish(*server);
  ASSERT_EQ(served.exit_code, 0) << served;
  // The ping-pongs report wrong data, but not in their exit status.
  EXPECT_THAT(served.out, ::testing::Not(::testing::HasSubstr("invalid data")));

  const CounterValues counters = ReadCounters(stats_);
  EXPECT_GE(counters.at("tx_payload_bytes") + counters.at("rx_payload_bytes"),
            program_.least_payload);
  EXPECT_EQ(counters.at("drop_bad_icrc") + counters.at("drop_malformed"), 0);
  if (program_.lossy) {
    EXPECT_THAT(outside().Shell("nft list ruleset"), ::testing::ContainsRegex("packets [1-9]"));
  }
}

INSTANTIATE_TEST_SUITE_P(, SoftRoce,
                         ::testing::Combine(::testing::ValuesIn(Programs()), ::testing::Bool()),
                         [](const auto& test) {
                           return absl::StrCat(std::get<0>(test.param).name,
                                               std::get<1>(test.param) ? "AsServer" : "AsClient");
                         });

}  // namespace
}  // namespace spraynic::testing
