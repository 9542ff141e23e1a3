// `spraynic gen`, run as its users run it.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "apps/gen/channel.h"
#include "apps/gen/endpoint.h"
#include "apps/gen/pattern.h"
#include "tests/gen/commands.h"
#include "tests/support/status.h"

namespace spraynic::gen {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using testing::Eventually;
using testing::Finish;
using ::testing::HasSubstr;
using testing::Must;
using testing::Start;

class Gen : public ::testing::Test {
 protected:
  static Json Batch(const std::string& options) {
    return Json::parse(Succeed(Spraynic("gen " + options + " --json")).out);
  }

  std::unique_ptr<Process> Listen(const std::string& options = "") const {
    auto listener = Start(Spraynic("gen --json --listen " + address_ + " " + options));
    EXPECT_TRUE(testing::WaitUntilListening(*listener, port_)) << listener->err();
    return listener;
  }

  // Starts a sender with no end of its own, and returns once its writes are arriving.
  std::unique_ptr<Process> SendToListener(const std::string& options) const {
    auto sender = Start(Spraynic(absl::StrCat("gen -i --connect ", address_, " ", options),
                                 "set seconds 1000\nstart\nwait 0.1\nshow port stats\nwait\n"));
    EXPECT_TRUE(Eventually([&] { return !sender->out().empty(); })) << sender->err();
    return sender;
  }

  const testing::TemporaryDirectory directory_;
  const uint16_t port_ = testing::FreeTcpPort();
  const std::string address_ = absl::StrCat("127.0.0.1:", port_);
};

TEST_F(Gen, RunsOnItsOwnAndSpraysEveryPlane) {
  const Json report = Batch("--count 1000");
  EXPECT_EQ(report["messages"], 1000);
  EXPECT_EQ(report["bytes"], 1000 * 65536);
  EXPECT_EQ(report["errors"], 0);
  EXPECT_NEAR(report["goodput_gbps"].get<double>() * report["seconds"].get<double>(),
              8e-9 * 1000 * 65536, 1e-6);
  EXPECT_GT(report["latency_us"]["p50"], 0);
  EXPECT_LE(report["latency_us"]["p50"], report["latency_us"]["max"]);
  ASSERT_EQ(report["planes"].size(), 8);
  for (const Json& plane : report["planes"]) EXPECT_NEAR(plane["share"], 0.125, 0.06);
}

TEST_F(Gen, VerifiesSizesAroundThePacket) {
  for (const int size : {0, 1, 4095, 4096, 4097, 8 << 20}) {
    const int count = size > 4097 ? 9 : 333;
    const Json report = Batch(absl::StrCat("--verify --depth 4 --size ", size, " --count ", count));
    EXPECT_EQ(report["messages"], count);
    EXPECT_EQ(report["verified_bytes"], size * count);
  }
}

TEST_F(Gen, SendsExactlyTheCountOverSeveralQps) {
  for (const char* options : {"--op write", "--op WRITE_IMM", "--verify", "--verify --depth 1"}) {
    const Json report = Batch(absl::StrCat("--qps 7 --size 64 --count 5003 ", options));
    EXPECT_EQ(report["messages"], 5003) << options;
    EXPECT_EQ(report["qps"], 7);
  }
}

TEST_F(Gen, VerifiesEveryByteOnALossyFabric) {
  Succeed(Spraynic("fabric create rough --loss 0.02 --reorder 0.05"));
  const Json report = Batch("--fabric rough --verify --qps 3 --size 20000 --count 2000");
  EXPECT_EQ(report["verified_bytes"], 20000 * 2000);
  EXPECT_GT(report["retransmits"], 0);
}

TEST_F(Gen, VerifiesEveryOperationOfUetAndRoceOnALossyFabric) {
  Succeed(Spraynic("fabric create rough --loss 0.02 --reorder 0.05"));
  for (const char* transport : {"uet", "roce"}) {
    for (const std::string op : {"write_imm", "send", "read", "fetch_add", "cmp_swap"}) {
      const Json report = Batch(absl::StrCat("--fabric rough --verify --qps 2 --size 9000 ",
                                             "--count 300 --op ", op, " --transport ", transport));
      const int size = op == "fetch_add" || op == "cmp_swap" ? 8 : 9000;
      EXPECT_EQ(report["transport"], transport);
      EXPECT_EQ(report["op"], op);
      EXPECT_EQ(report["bytes"], 300 * size) << transport << op;
      EXPECT_EQ(report["verified_bytes"], 300 * size) << transport << op;
    }
  }
}

TEST_F(Gen, ShowsWhatEachTransportHas) {
  const std::string script = "show qp\nshow ev\nset op send\nstart\nwait 0.1\nshow qp\nstop\n";
  EXPECT_THAT(Succeed(Spraynic("gen -i --transport UET", script)).out,
              AllOf(ContainsRegex("0x[0-9a-f]+ +- +- .*An idle QP has none"),
                    HasSubstr("256 EVs: 256 good"), ContainsRegex(" 1024 +[1-9][0-9]+ "),
                    ContainsRegex("errors +0\n")));
  EXPECT_THAT(Succeed(Spraynic("gen -i --transport roce", script)).out,
              AllOf(HasSubstr("RoCEv2 has no EVs"), ContainsRegex(" 1024 +- ")));
  EXPECT_THAT(Finish(Spraynic("gen -i", "set op send\n")).err, HasSubstr("use --transport uet"));
}

TEST_F(Gen, BothEndsRefuseAnotherTransport) {
  const auto listener = Listen();
  for (const ProcessResult& result :
       {Finish(Spraynic("gen --transport uet --connect " + address_)), Finish(*listener)}) {
    EXPECT_EQ(result.exit_code, 1);
    EXPECT_THAT(result.err, HasSubstr("the listener is on mrc and the sender on uet"));
  }
}

TEST_F(Gen, NeverExceedsTheRate) {
  EXPECT_GE(Batch("--size 8 --rate 1k --count 301 --qps 2")["seconds"], 0.3);
  const Json report = Batch("--size 1000 --rate 8Mbps --seconds 0.3");
  EXPECT_GE(report["seconds"], 0.3);
  EXPECT_GT(report["messages"], 1);
  EXPECT_LE(report["messages"], 301);
}

TEST_F(Gen, TakesEalArgumentsBeforeTheSeparator) {
  const std::string core = absl::StrCat(sched_getcpu());
  EXPECT_EQ(Batch("-l " + core + " --no-huge --no-pci -- --count 10")["messages"], 10);
}

TEST_F(Gen, RunsAsTwoEnds) {
  const auto listener = Listen();
  Batch("--verify --size 1K --count 500 --connect " + address_);
  const ProcessResult result = Finish(*listener);
  ASSERT_EQ(result.exit_code, 0) << result;
  EXPECT_EQ(Json::parse(result.out)["messages"], 500);
  EXPECT_EQ(Json::parse(result.out)["verified_bytes"], 500 * 1024);
}

TEST_F(Gen, ReportsAfterAnInterrupt) {
  const auto listener = Listen();
  const auto sender = SendToListener("");
  sender->Kill(SIGINT);
  EXPECT_EQ(Finish(*sender).exit_code, 0);
  EXPECT_EQ(Finish(*listener).exit_code, 0);
}

TEST_F(Gen, ADeadReceiverIsAnError) {
  for (const char* options : {"", "--verify"}) {
    const auto listener = Listen();
    const auto sender = SendToListener(options);
    listener->Kill();
    const ProcessResult result = Finish(*sender);
    EXPECT_EQ(result.exit_code, 1) << result;
    EXPECT_THAT(result.err, HasSubstr("the peer"));
  }
}

TEST_F(Gen, ADeadSenderIsAnError) {
  const auto listener = Listen();
  SendToListener("")->Kill();
  const ProcessResult result = Finish(*listener);
  EXPECT_EQ(result.exit_code, 1) << result;
  EXPECT_THAT(result.err, HasSubstr("the peer has gone"));
}

// The test is the sender here, and spoils one byte of a message that is otherwise right.
TEST_F(Gen, TheReceiverCatchesOneWrongByte) {
  const auto listener = Listen();
  Channel channel = Must(Channel::Connect(address_));
  const auto ask = [&](const Json& request) {
    Must(channel.Send(request));
    return Must(channel.Receive());
  };
  const Device device = Must(Device::Open(0));
  const auto endpoint = Must(Endpoint::Create(device, {.size = 10000, .verify = true}));
  Must(endpoint->Connect(ask({{"request", "connect"},
                              {"seed", 5},
                              {"traffic", {{"size", "10000"}, {"verify", "on"}}},
                              {"endpoint", endpoint->Describe()}})["endpoint"]));
  Pattern(5, 0, 0).Fill(endpoint->Slot(0, 0));
  endpoint->Slot(0, 0)[7777] ^= 0x10;
  ibv_send_wr write{.opcode = IBV_WR_RDMA_WRITE_WITH_IMM, .send_flags = IBV_SEND_SIGNALED};
  ibv_sge source{};
  endpoint->Aim(0, 0, write, source);
  Must(endpoint->PostSend(0, write));
  ask({{"request", "stop"}, {"messages", 1}});
  ask({{"request", "quit"}});

  const ProcessResult result = Finish(*listener);
  EXPECT_EQ(result.exit_code, 1) << result;
  EXPECT_THAT(result.err, HasSubstr("message 0 of QP 0 has a wrong byte at offset 7777"));
  EXPECT_EQ(Json::parse(result.out)["wrong_bytes"], 1);
  EXPECT_EQ(Json::parse(result.out)["verified_bytes"], 9999);
}

class Misled : public Gen, public ::testing::WithParamInterface<std::string> {};

INSTANTIATE_TEST_SUITE_P(, Misled, ::testing::Values("write", "send", "read"),
                         [](const auto& test) { return test.param; });

// The test relays the set-up, and gives the receiver the seed of another pattern.
TEST_P(Misled, WrongBytesFailTheSender) {
  const auto listener = Listen("--transport uet");
  Channel to_listener = Must(Channel::Connect(address_));
  const std::string relay = absl::StrCat(testing::FreeTcpPort());
  const auto sender = Start(Spraynic("gen --json --verify --count 50 --transport uet --op " +
                                     GetParam() + " --connect " + relay));
  Channel to_sender = Must(Channel::Accept(relay));
  for (auto request = to_sender.Receive(); request.ok(); request = to_sender.Receive()) {
    if (request->contains("seed")) (*request)["seed"] = (*request)["seed"].get<uint64_t>() + 1;
    Must(to_listener.Send(*request));
    Must(to_sender.Send(Must(to_listener.Receive())));
  }
  const ProcessResult result = Finish(*sender);
  EXPECT_EQ(result.exit_code, 1) << result;
  EXPECT_THAT(result.err, HasSubstr("wrong byte"));
  EXPECT_EQ(Json::parse(result.out)["errors"], 50);
}

TEST_F(Gen, RefusesBadOptions) {
  const std::pair<std::string, std::string> cases[] = {
      {"--size 2G", "bad size '2G'"},
      {"--op read", "the only operations that MRC has"},
      {"--size 0 --rate 1Gbps", "no bit rate"},
      {"--colour red", "--colour"},
      {"--gid-index 99", "no GID at index 99"},
      {"--ack-timeout 32", "--ack-timeout"},
      {"--fabric absent", "absent"},
      {"--port memif:unused --address 10.0.0.1/24", "--listen and --connect"},
      {"--listen 99999", "bad address"},
      {"--listen 1 --size 8", "excludes"},
      {"--connect " + address_, "start `spraynic gen --listen`"},
      {"--cmdline-file " + (directory_.path() / "absent").string(), "cannot read"},
      {"-l 1023 --", "core 1023 is not available"},
      {"-c xyz --", "bad -c"},
      {"--size 8 -- --count 1", "--size belongs after"}};
  for (const auto& [options, complaint] : cases) {
    const ProcessResult result = Finish(Spraynic("gen " + options));
    EXPECT_NE(result.exit_code, 0) << options;
    EXPECT_THAT(result.err, HasSubstr(complaint)) << options;
    EXPECT_FALSE(result.left_children) << options;
  }
}

TEST_F(Gen, TakesCommandsFromAPipe) {
  const std::string script =
      "set size 4K\nset qps 2\nset verify on\nset count 100\nshow config\n"
      "start\nwait\nstart\nwait\nshow port stats\nshow qp\nshow ev 1\n"
      "clear port stats all\nshow port stats 0\nquit\nnever read\n";
  EXPECT_THAT(Succeed(Spraynic("gen -i", script)).out,
              AllOf(ContainsRegex("size +4096\n"), ContainsRegex("verified bytes +819200\n"),
                    ContainsRegex("\n +1 +0x[0-9a-f]+ "), ContainsRegex("[0-9]+ EVs: [1-9]"),
                    ContainsRegex("EVs.*messages +0\n")));
}

TEST_F(Gen, ReadsACommandFileAsItWasSaved) {
  const std::string path = directory_.path() / "commands";
  std::ofstream(path) << "\xef\xbb\xbf# A trial\r\n\r\n  SET  Count\t25 # few\r\nStart";
  EXPECT_EQ(Batch("--cmdline-file " + path)["messages"], 25);
}

TEST_F(Gen, NamesTheLineOfABadCommandAndGoesOn) {
  const ProcessResult result =
      Finish(Spraynic("gen -i", "\nfly\nset depth 0\nshow ev 9\nstop now\nshow config\n"));
  EXPECT_EQ(result.exit_code, 1);
  EXPECT_THAT(result.err,
              AllOf(HasSubstr("line 2: unknown command 'fly'"), HasSubstr("line 3: bad depth"),
                    HasSubstr("line 4: expected a QP"), HasSubstr("line 5: unexpected 'now'")));
  EXPECT_THAT(result.out, ContainsRegex("depth +64\n"));
}

// `spraynic gen -i`, at its prompt.
struct Session : Terminal {
  Session() : Terminal("gen -i", {.ws_row = 50, .ws_col = 120}) { Type("", "spraynic> "); }
  std::string Enter(const std::string& keys) const { return Type(keys + "\n", "\nspraynic> "); }
};

TEST_F(Gen, CompletesAndRemembersAtATerminal) {
  const Session terminal;
  terminal.Enter("set ve\ton");
  EXPECT_THAT(terminal.Enter("sh\tc\t"), ContainsRegex("verify +on"));
  EXPECT_THAT(terminal.Enter("\x1b[A"), ContainsRegex("verify +on"));
  EXPECT_THAT(terminal.Enter("typo"), HasSubstr("unknown command"));
  terminal.Type("q\t\n", "\n");
  EXPECT_EQ(Finish(*terminal.process).exit_code, 0);
}

TEST_F(Gen, SendsWhileThePromptWaits) {
  const Session terminal;
  terminal.Enter("set rate 100");
  terminal.Enter("set count 20");
  terminal.Enter("start");
  EXPECT_TRUE(Eventually([&] {
    return ::testing::Value(terminal.Enter("show port stats"), ContainsRegex("messages +20\r"));
  }));
  // The prompt appears just before the terminal stops taking Ctrl-D for itself.
  EXPECT_TRUE(Eventually([&] { return !terminal.Echoes(); }));
  terminal.Type("\x04", "\n");
  EXPECT_EQ(Finish(*terminal.process).exit_code, 0);
}

class GenTraffic : public Gen {
 protected:
  std::unique_ptr<Process> StartRank(int rank, const std::string& options) const {
    auto process =
        Start(Spraynic(absl::StrCat("gen --json --rank ", rank, " ", options,
                                    rank == 0 ? " --listen " : " --connect ", address_)));
    if (rank == 0) {
      EXPECT_TRUE(testing::WaitUntilListening(*process, port_)) << process->err();
    }
    return process;
  }

  std::string SaveMatrix(const std::string& text) const {
    const std::string path = directory_.path() / "m.cm";
    std::ofstream(path) << text;
    return path;
  }
};

TEST_F(GenTraffic, VerifiesEveryPatternOnARoughFabric) {
  Succeed(Spraynic("fabric create rough --loss 0.01 --reorder 0.02 --duplicate 0.01"));
  for (const std::string transport : {"mrc", "uet", "roce"}) {
    SCOPED_TRACE(transport);
    // The first pattern goes round its slots, and the third needs more hosts than the default.
    const Json report =
        Batch("--fabric rough --transport " + transport +
              " --traffic flow:size=3MB+allreduce:size=100001,ranks=5,iterations=2"
              "+incast:size=70000,senders=15,victims=1+alltoall:size=4K,ranks=4,window=1");
    EXPECT_EQ(report["flows"], 1 + 80 + 16 + 12);
    EXPECT_EQ(report["completed"], report["flows"]);
    EXPECT_EQ(report["verified_bytes"], 3'000'000 + 16 * 100'001 + 16 * 70'000 + 12 * 1024);
    EXPECT_EQ(report["hosts"], 18);
    EXPECT_GT(report["retransmits"], 0);
    EXPECT_GT(report["groups"][1]["bus_gbps"], 0);
    EXPECT_EQ(report["groups"][3]["name"], "victims");
  }
}

TEST_F(GenTraffic, FollowsTheTimesAndTriggersOfAMatrix) {
  const Json report =
      Batch("--traffic " + SaveMatrix("0->1 start 30000 size 1 recv_done_trigger 1\n"
                                      "2->3 trigger 1 size 1\ntrigger id 1 oneshot"));
  EXPECT_EQ(report["completed"], 2);
  EXPECT_GT(report["tail_us"], 30'000);
}

TEST_F(GenTraffic, ReportsFlowsThatCannotFinish) {
  Succeed(Spraynic("fabric create cut --topology multiplane:planes=1,radix=4"));
  Succeed(Spraynic("fabric down cut leaf:0.1"));
  const ProcessResult cut = Finish(Spraynic(
      "gen --json --fabric cut --traffic flow:to=1,size=1M+flow:to=2,size=1M,iterations=3"));
  EXPECT_EQ(cut.exit_code, 1);
  EXPECT_THAT(cut.err, HasSubstr("3 of 4 flows are unfinished; 1 ran out of retries; 2 waited"));
  const Json report = Json::parse(cut.out);
  EXPECT_EQ(report["completed"], 1);
  EXPECT_TRUE(report["tail_us"].is_null());
  EXPECT_GT(report["groups"][0]["tail_us"], 0);

  const ProcessResult late = Finish(Spraynic("gen --traffic flow:size=256G --seconds 0.02"));
  EXPECT_EQ(late.exit_code, 1);
  EXPECT_THAT(late.out, HasSubstr("unfinished"));
  EXPECT_THAT(late.err, HasSubstr("1 were cut short"));
}

TEST_F(GenTraffic, RunsAcrossProcesses) {
  std::vector<std::unique_ptr<Process>> ranks;
  for (const int rank : {0, 1, 2}) {
    ranks.push_back(StartRank(rank, "--hosts 3 --traffic allgather:size=9MB"));
  }
  for (const auto& rank : ranks) {
    const ProcessResult result = Finish(*rank);
    ASSERT_EQ(result.exit_code, 0) << result;
    EXPECT_EQ(Json::parse(result.out)["completed"], 6);
    EXPECT_EQ(Json::parse(result.out)["verified_bytes"], 18'000'000);
  }
}

TEST_F(GenTraffic, RefusesRanksThatDisagree) {
  const auto first = StartRank(0, "--hosts 2 --traffic flow:size=1");
  const auto second = StartRank(1, "--hosts 2 --traffic flow:size=2");
  EXPECT_THAT(Finish(*first).err, HasSubstr("rank 1 has other traffic"));
  EXPECT_THAT(Finish(*second).err, HasSubstr("rank 1 has other traffic"));
}

TEST_F(GenTraffic, RefusesWhatItCannotRun) {
  const std::string shared_trigger = SaveMatrix(
      "0->1 start 0 size 1 send_done_trigger 1\n1->0 trigger 1 size 1\ntrigger id 1 oneshot");
  const std::pair<std::string, const char*> cases[] = {
      {"incast:size=1,senders=128", "needs 129 hosts, and there are 128"},
      {"incast:size=1,senders=4 --hosts 4", "needs 5 hosts, and there are 4"},
      {"flow:size=1 --hosts 129", "more than the 128 of fabric default"},
      {"flow:size=1 --size 4K", "--size does not go with --traffic"},
      {"flow:size=1 --host 3", "--host does not go with --traffic"},
      {"flow:size=1 --listen " + address_, "give each its --rank"},
      {"flow:size=1 --port memif:unused --address 10.0.0.1/24", "with --rank"},
      {"flow:size=1 --hosts 3 --rank 1 --connect " + address_, "host 1 has no flows"},
      {shared_trigger + " --hosts 2 --rank 1 --connect " + address_, "share a trigger"},
  };
  for (const auto& [words, message] : cases) {
    const ProcessResult result = Finish(Spraynic("gen --traffic " + words));
    EXPECT_EQ(result.exit_code, 1) << words;
    EXPECT_THAT(result.err, HasSubstr(message));
  }
}

}  // namespace
}  // namespace spraynic::gen
