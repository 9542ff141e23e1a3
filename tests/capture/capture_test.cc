// Captures are written through CaptureTo and read back by `spraynic decode` and tshark.
#include "drivers/capture/capture.h"

#include <gmock/gmock.h>
#include <sys/resource.h>
#include <unistd.h>

#include <ctime>
#include <filesystem>
#include <fstream>

#include "lib/base/clock.h"
#include "lib/wire/envelope_writer.h"
#include "lib/wire/mrc_packet.h"
#include "lib/wire/roce_packet.h"
#include "tests/capture/decoding.h"
#include "tests/support/status.h"

namespace spraynic::testing {
namespace {

using ::testing::HasSubstr;
using Frame = std::vector<uint8_t>;

// Receives whatever the test leaves in `incoming`, and spoils the headers of what it sends.
class FakeDriver final : public Driver {
 public:
  FakeDriver(std::vector<Frame>& incoming, Nanos host_delay)
      : incoming_(incoming), info_{.host_delay = host_delay} {}

  const DriverInfo& info() const override { return info_; }
  MacAddress PortMac(int port) const override {
    return {2, 0, 0, 0, 0, static_cast<uint8_t>(port)};
  }
  Route RouteTo(const IpAddress&, uint32_t) override { return {}; }
  PortMask LivePorts(Nanos) override { return 1; }
  size_t Receive(std::span<RxFrame> frames, Nanos) override {
    for (size_t i = 0; i < incoming_.size(); ++i) frames[i] = {.bytes = incoming_[i]};
    return incoming_.size();
  }
  void Release() override { incoming_.clear(); }
  TxRoom Room(NextHop, Nanos) override { return {}; }
  size_t Transmit(std::span<TxFrame> frames, Nanos) override {
    for (TxFrame& frame : frames) frame.header.fill(0);
    return 0;
  }
  void Flush() override {}
  Nanos PrepareToWait(Nanos now) override { return now; }
  void Wait(Nanos) override {}
  void Interrupt() override {}

 private:
  std::vector<Frame>& incoming_;
  DriverInfo info_;
};

uint8_t* StartFrame(TxFrame& frame, const mrc::Bth& bth, size_t extension_size, Bytes payload = {},
                    uint8_t dscp = 4) {
  const EnvelopeWriter envelope({.source = IpAddress::FromV4(0x0a000001),
                                 .destination = IpAddress::FromV4(0x0a000002),
                                 .mode = EvMode::kSrv6Srh,
                                 .udp_port = kDefaultUdpPort});
  const Path path{.entropy = 0xc009,
                  .port = 3,
                  .usids = {0xfcbbbb0000010002, 0},
                  .segment = {0xfcbbULL << 48, 7}};
  uint8_t* at = envelope.Start(frame, path, TrafficClass(dscp, ecn::kCongested),
                               mrc::Bth::kSize + extension_size, payload);
  bth.Write(at);
  return at + mrc::Bth::kSize;
}

TxFrame Write(mrc::Opcode opcode = mrc::Opcode::kWriteOnlyImm, uint8_t dscp = 4) {
  static const Frame kPayload(kMaxPathMtu - 1, 0x5a);
  const mrc::Bth bth{.opcode = opcode, .pad = 1, .qpn = 17, .has_timestamp = true, .psn = 99};
  TxFrame frame{};
  mrc::WriteHeader{.rqmsn = 1,
                   .msn = 2,
                   .timestamp = {.present = true, .ticks = 3},
                   .address = 0xfedcba9876543211,
                   .rkey = 4,
                   .message_length = 4095,
                   .immediate = 5}
      .Write(bth, StartFrame(frame, bth, mrc::WriteHeader::SizeFor(opcode, true), kPayload, dscp));
  return frame;
}

template <typename Header>
TxFrame Control(const Header& header) {
  TxFrame frame{};
  header.Write(StartFrame(frame, {.opcode = Header::kOpcode}, Header::kSize));
  return frame;
}

TxFrame Roce(roce::Opcode opcode) {
  const roce::Headers headers{.bth = {.opcode = opcode, .qpn = 17, .psn = 99},
                              .qkey = 1,
                              .source_qpn = 2,
                              .xrc_srq = 3,
                              .address = 4,
                              .rkey = 5,
                              .length = 6,
                              .swap_or_add = 7,
                              .compare = 8,
                              .syndrome = Syndrome::kSequenceError,
                              .msn = 9,
                              .original = 10,
                              .immediate = 11};
  TxFrame frame{};
  headers.Write(StartFrame(frame, {}, headers.size() - roce::Bth::kSize) - roce::Bth::kSize);
  return frame;
}

Frame Joined(const TxFrame& frame) {
  Frame bytes(frame.size());
  frame.WriteTo(bytes.data());
  return bytes;
}

class Capture : public ::testing::Test {
 protected:
  absl::StatusOr<std::unique_ptr<Driver>> Open(const std::string& path, Nanos host_delay = 0) {
    return CaptureTo(path, std::make_unique<FakeDriver>(incoming_, host_delay));
  }

  static void Send(Driver& driver, std::vector<TxFrame> frames, Nanos now = 0) {
    driver.Transmit(frames, now);
    driver.Flush();
  }

  static ProcessResult Refused(const std::string& path) {
    ProcessResult result = Finish(Spraynic({"decode", path}));
    EXPECT_EQ(result.exit_code, 1) << result;
    return result;
  }

  TemporaryDirectory directory_;
  std::string path_ = directory_.path() / "run.pcap";
  std::vector<Frame> incoming_;
};

TEST_F(Capture, RecordsSentFramesAsTheyLeftWhileTheDriverLives) {
  const auto driver = Must(Open(path_));
  Send(*driver, {Write()}, 2 * kSecond + 7);
  const std::vector<json> frames = Decode(path_);
  ASSERT_EQ(frames.size(), 1);
  ExpectFields(frames[0], json::parse(R"({
      "time": "2.000000007", "protocol": "mrc", "opcode": "write_only_imm", "psn": 99,
      "crc_ok": true, "src_mac": "02:00:00:00:00:03", "srv6_dst": "fcbb:bb00:1:2::",
      "srh_segments": ["fcbb::7"], "src": "10.0.0.1", "dst": "10.0.0.2", "dscp": 4, "ecn": 3,
      "entropy": 49161, "qpn": 17, "rqmsn": 1, "msn": 2, "timestamp": 3, "rkey": 4, "immediate": 5,
      "address": "0xfedcba9876543211", "message_length": 4095, "payload_length": 4095})"));
  EXPECT_THAT(Finish(Spraynic({"decode", path_})).out,
              HasSubstr("1 2.000000007 10.0.0.1 > 10.0.0.2 mrc write_only_imm qpn=17 psn=99"));
  EXPECT_EQ(Decode(path_, {"--udp-port", "4971"}).at(0)["protocol"], "other");
}

TEST_F(Capture, DecodesEveryOpcode) {
  using enum mrc::Opcode;
  const std::vector<std::pair<TxFrame, json>> cases = {
      {Write(kWriteFirst), {{"opcode", "write_first"}, {"immediate", "missing"}}},
      {Write(kWriteMiddle), {{"opcode", "write_middle"}}},
      {Write(kWriteLast), {{"opcode", "write_last"}}},
      {Write(kWriteLastImm), {{"opcode", "write_last_imm"}, {"immediate", 5}}},
      {Write(kWriteOnly), {{"opcode", "write_only"}}},
      {Write(kWriteOnlyImm), {{"opcode", "write_only_imm"}}},
      {Control(mrc::Ack{.syndrome = Syndrome::kRemoteAccessError, .msn = 6}),
       {{"opcode", "ack"}, {"syndrome", "remote_access_error"}, {"msn", 6}}},
      {Control(mrc::Sack{.mark = mrc::PathMark::kSkipOnce, .ack_offset = -2, .bitmap = 5}),
       {{"opcode", "sack"},
        {"mark", "skip_once"},
        {"ack_offset", -2},
        {"bitmap", "0x0000000000000005"}}},
      {Control(mrc::Nack{.reason = mrc::NackReason{0x77}, .psn = 8}),
       {{"opcode", "nack"}, {"reason", "0x77"}, {"nack_psn", 8}}},
      {Control(mrc::Probe{.id = 9}), {{"opcode", "probe"}, {"probe_id", 9}}},
      {Control(mrc::EndpointRequest{.port_mask = 10}),
       {{"opcode", "endpoint_request"}, {"operation", "port_status"}, {"port_mask", 10}}},
      {Control(mrc::EndpointResponse{.op = mrc::EndpointOp::kEvProbe, .timestamp = 11}),
       {{"opcode", "endpoint_response"}, {"operation", "ev_probe"}, {"timestamp", 11}}},
  };
  const auto driver = Must(Open(path_));
  for (const auto& [frame, fields] : cases) Send(*driver, {frame});
  const std::vector<json> frames = Decode(path_);
  ASSERT_EQ(frames.size(), cases.size());
  for (size_t i = 0; i < cases.size(); ++i) {
    ExpectFields(frames[i], cases[i].second);
    EXPECT_EQ(frames[i]["crc_ok"], true);
  }
  if (HasTshark()) ExpectDissectorToAgree(path_);
}

TEST_F(Capture, DecodesEveryRoceHeader) {
  const std::vector<std::pair<uint8_t, const char*>> cases = {
      {0x65, R"({"opcode": "ud_send_only_imm", "qkey": 1, "source_qpn": 2, "immediate": 11,
                 "payload_length": 0, "rkey": "missing"})"},
      {0xac, R"({"opcode": "xrc_read_request", "xrc_srq": 3, "address": "0x0000000000000004",
                 "rkey": 5, "message_length": 6, "payload_length": "missing"})"},
      {0x13,
       R"({"swap_or_add": "0x0000000000000007", "compare": "0x0000000000000008", "rkey": 5})"},
      {0x12, R"({"syndrome": "sequence_error", "msn": 9, "original": "0x000000000000000a"})"},
      {0x17, R"({"invalidate_rkey": 11, "immediate": "missing"})"},
      {0x81, R"({"opcode": "cnp"})"},
      {0x1f, R"({"opcode": "0x1f"})"}};
  const auto driver = Must(Open(path_));
  for (const auto& [opcode, fields] : cases) Send(*driver, {Roce(roce::Opcode{opcode})});
  const std::vector<json> frames = Decode(path_);
  ASSERT_EQ(frames.size(), cases.size());
  for (size_t i = 0; i < cases.size(); ++i) {
    ExpectFields(frames[i], json::parse(cases[i].second));
    ExpectFields(frames[i], {{"protocol", "roce"}, {"crc_ok", true}, {"qpn", 17}, {"psn", 99}});
  }
}

TEST_F(Capture, RecordsReceivedFramesHoweverDamagedInWallClockTime) {
  const Frame whole = Joined(Write());
  const Frame trimmed = Joined(Write(mrc::Opcode::kWriteOnly, DscpPlan{}.trimmed));
  incoming_ = {whole,
               {trimmed.begin(), trimmed.begin() + 128},
               {whole.begin(), whole.end() - 9},
               Frame(60),
               Frame(3)};
  incoming_[0][1000] ^= 1;
  const auto driver = Must(Open(path_, kMicrosecond));
  std::array<RxFrame, 8> received;
  ASSERT_EQ(driver->Receive(received, MonotonicNow()), 5);
  driver->Release();

  const std::vector<json> frames = Decode(path_);
  ASSERT_EQ(frames.size(), 5);
  EXPECT_NEAR(std::stod(frames[0]["time"].get<std::string>()), std::time(nullptr), 600);
  ExpectFields(frames[0], {{"protocol", "mrc"}, {"crc_ok", false}});
  ExpectFields(frames[1], {{"trimmed", true}, {"psn", 99}, {"timestamp", 3}, {"crc_ok", nullptr}});
  ExpectFields(frames[2], {{"protocol", "malformed"}, {"src", "10.0.0.1"}, {"psn", nullptr}});
  ExpectFields(frames[3], {{"protocol", "other"}, {"opcode", nullptr}});
  ExpectFields(frames[4], {{"protocol", "malformed"}, {"length", 3}});
}

TEST_F(Capture, LeavesALiveFileAloneAndReplacesAFinishedOne) {
  {
    const auto first = Must(Open(path_));
    Send(*first, {Write(), Write()});
    const auto second = Must(Open(path_));
    Send(*second, {Write()});
    Send(*Must(Open(path_)), {Write(), Write(), Write()});
  }
  const std::string stem = directory_.path() / ("run." + std::to_string(getpid()));
  EXPECT_EQ(Decode(path_).size(), 2);
  EXPECT_EQ(Decode(stem + ".pcap").size(), 1);
  EXPECT_EQ(Decode(stem + "-2.pcap").size(), 3);
  Must(Open(path_));
  EXPECT_EQ(Decode(path_).size(), 0);
}

TEST_F(Capture, ReportsAWriteErrorOnce) {
  EXPECT_THAT(std::string(Open(path_ + "/x").status().message()), HasSubstr("No such file"));
  const auto overfill = [&] {
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit limit{.rlim_cur = 1000, .rlim_max = 1000};
    setrlimit(RLIMIT_FSIZE, &limit);
    const auto driver = Must(Open(path_));
    for (int i = 0; i < 3; ++i) Send(*driver, {Write()});
    _exit(0);
  };
  EXPECT_EXIT(overfill(), ::testing::ExitedWithCode(0), "^[^\n]*ends here: File too large\n$");
}

TEST_F(Capture, DecodeExplainsBadFiles) {
  EXPECT_THAT(Refused(path_).err, HasSubstr("No such file"));
  std::ofstream(path_) << "these are not the frames";
  EXPECT_THAT(Refused(path_).err, HasSubstr("not a pcap or pcapng file"));

  Send(*Must(Open(path_)), {Write(), Write()});
  std::filesystem::resize_file(path_, std::filesystem::file_size(path_) - 1);
  const ProcessResult cut = Refused(path_);
  EXPECT_THAT(cut.out, HasSubstr("write_only_imm"));
  EXPECT_THAT(cut.err, HasSubstr("cut short or damaged after frame 1"));

  constexpr int kLinkTypeOffset = 20, kLinuxCooked = 113;
  std::fstream(path_, std::ios::in | std::ios::out).seekp(kLinkTypeOffset).put(kLinuxCooked);
  EXPECT_THAT(Refused(path_).err, HasSubstr("not Ethernet"));
}

TEST_F(Capture, TsharkReadsItAndDecodeReadsTsharksPcapng) {
  Send(*Must(Open(path_)), {Write(), Control(mrc::Sack{})}, 123);
  if (!HasTshark()) GTEST_SKIP() << "tshark is not installed";
  const ProcessResult result =
      Finish(Command{.argv = {"tshark", "-r", path_, "-o", "ip.check_checksum:TRUE", "-Y",
                              "udp.dstport == 4791 && ip.checksum.status == 1", "-F", "pcapng",
                              "-w", path_ + "ng"}});
  ASSERT_EQ(result.exit_code, 0) << result;
  EXPECT_EQ(Decode(path_ + "ng"), Decode(path_));
}

}  // namespace
}  // namespace spraynic::testing
