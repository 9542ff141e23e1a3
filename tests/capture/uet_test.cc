// UET in `spraynic decode`, and the Wireshark dissector against `spraynic decode`.
#include <gmock/gmock.h>

#include <fstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "lib/wire/envelope_writer.h"
#include "lib/wire/uet_packet.h"
#include "tests/capture/decoding.h"
#include "tests/support/hex.h"
#include "tests/support/status.h"

namespace spraynic::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::IsSupersetOf;
using Frame = std::vector<uint8_t>;

// From PSN 256 and PDC 5 to PDC 6.
const std::string kIds = "00000100 0005 0006";
const std::string kTarget = "91 000002 0003 0004";
const std::string kStandard = "0007" + kTarget + "0000000000000010 00000011 0000000000000012";
const std::string kSack = "08 fff8 0000000000000003";

const std::vector<std::pair<std::string, const char*>> kCases = {
    {"118c ffff 00000100 0005 0002  01 2f" + kStandard + "0000000000000013 00000004 deadbeef",
     R"({"opcode": "write", "pds_type": "rud_request", "next_header": "request", "psn": 256,
         "syn": true, "start_psn": 254, "clear_psn": 255, "source_pdc": 5, "ack_request": true,
         "destination_pdc": "missing", "delivery_complete": true, "relative": true, "first": true,
         "last": true, "message_id": 7, "generation": 145, "job": 2, "pid": 3, "resource_index": 4,
         "buffer_offset": "0x0000000000000010", "initiator": 17, "match_bits": "0x0000000000000012",
         "header_data": "0x0000000000000013", "message_length": 4, "payload_length": 4})"},
    {"1990 0000" + kIds + "02 12" + kStandard + "00001000 00002000 00003000",
     R"({"opcode": "read", "pds_type": "rod_request", "retransmission": true, "first": false,
         "destination_pdc": 6, "initiator_error": true, "part_length": 4096,
         "message_offset": 8192, "payload_length": 0})"},
    {"6980 0000" + kIds + "0a 00000b  04 03" + kStandard + "0000000000000000 00000001 13000000 ff",
     R"({"opcode": "fetching_atomic", "pds_type": "rud_cc_request", "ccc_id": 10,
         "credit_target": 11, "atomic_op": "mswap", "atomic_type": "int8", "payload_length": 1})"},
    {"7180 0000" + kIds + "00000000  0a 01" + kStandard +
         "0000000000000000 00001000  00000001 02003004 0000000000000005 0000000000000006 ff",
     R"({"opcode": "rendezvous_tsend", "pds_type": "rod_cc_request", "eager_length": 1,
         "read_generation": 2, "read_pid": 3, "read_resource_index": 4,
         "read_offset": "0x0000000000000005", "read_key": "0x0000000000000006",
         "payload_length": 1})"},
    {"2080 0000 00000100  03 03 0002" + kTarget + "0000000000000010 02110000 3c00",
     R"({"opcode": "atomic", "pds_type": "rudi_request", "next_header": "small_request",
         "psn": 256, "message_length": 2, "buffer_offset": "0x0000000000000010",
         "atomic_op": "sum", "atomic_type": "float16", "payload_length": 2})"},
    {"3100 0000  07 07 0001" + kTarget + "0000000000000013 00000011 0000000000000012 ff",
     R"({"opcode": "datagram_send", "pds_type": "uud_request", "psn": null, "initiator": 17,
         "header_data": "0x0000000000000013", "buffer_offset": "missing", "payload_length": 1})"},
    {"2b20 0000 00000100  02 01 0001 00000002 00000009 ff",
     R"({"opcode": "response_w_data", "pds_type": "rudi_response", "marked": true, "job": 2,
         "part_length": 1, "request_psn": 9, "return_code": "ok", "payload_length": 1})"},
    {"1280 0000" + kIds + "02 01 0008 00000002 0007 0001 00000009 0000000a ff",
     R"({"opcode": "response_w_data", "response_message_id": 8, "message_id": 7, "part_length": 1,
         "modified_length": 9, "message_offset": 10})"},
    {"3a02 0002" + kIds + "41 1c 0007 03000002 00000009",
     R"({"opcode": "ack", "psn": 256, "ack_psn": 258, "please_clear": true, "please_close": false,
         "list": "overflow", "response": "response", "return_code": "bad_mkey", "generation": 3})"},
    {"4008 0007" + kIds + "00" + kSack + "0004 c5 000006 0009",
     R"({"opcode": "ack_cc", "answers_probe": true, "probe_id": 7, "cc_type": "nscc", "mpr": 8,
         "bitmap_offset": -8, "bitmap": "0x0000000000000003", "service_time": 4,
         "restore_window": true, "window_penalty": 69, "received_units": 6, "out_of_order": 9})"},
    {"4004 ffff" + kIds + "10" + kSack + "000006 000000 ffff",
     R"({"cc_type": "credit", "credit": 6, "ack_psn": 255, "please_close": true})"},
    {"4800 0000" + kIds + "00" + kSack + std::string(32, '0'),
     R"({"opcode": "ack_ccx", "mpr": 8, "cc_type": "missing"})"},
    {"5008 1702" + kIds + "00000009",
     R"({"opcode": "nack", "psn": 256, "reason": "new_start_psn", "vendor_code": 2,
         "about_rudi": true, "nack_payload": 9})"},
    {"6000 0c00" + kIds + std::string(40, '0'), R"({"opcode": "nack_ccx", "reason": "0x0c"})"},
    {"582c 0000" + kIds + "00000000", R"({"opcode": "noop", "rod": true, "start_psn": 250})"},
    {"5880 0000" + kIds + "00000007", R"({"opcode": "ack_request", "message_id": 7})"},
    {"5900 0000" + kIds + "00000007", R"({"opcode": "clear_command", "clear_psn": 7})"},
    {"5980 0000" + kIds + "00000007", R"({"opcode": "clear_request", "clear_psn": 7})"},
    {"5a00 0000" + kIds + "00000000", R"({"opcode": "close_command", "pds_type": "control"})"},
    {"5a80 0000" + kIds + "00000000", R"({"opcode": "close_request"})"},
    {"5b00 0009" + kIds + "00000007", R"({"opcode": "probe", "probe_id": 9, "bitmap_psn": 7})"},
    {"5b80 0000" + kIds + "00000700", R"({"opcode": "credit", "credit": 7})"},
    {"5c00 0000" + kIds + "09000007",
     R"({"opcode": "credit_request", "ccc_id": 9, "credit_target": 7})"},
    {"5c80 0000" + kIds + "00000007", R"({"opcode": "negotiation", "control_payload": 7})"},
    {"0d000102 00000003 0004 800000000005" + std::string(40, '0'),
     R"({"opcode": "tss", "psn": null, "crc_ok": null, "tss_key": 1, "tss_domain": 258,
         "tss_source": 3, "tss_epoch": 4, "tss_counter": 140737488355333})"},
    {"08000102 0004 000000000005" + std::string(40, '0'),
     R"({"crc_ok": null, "tss_key": 0, "tss_source": "missing", "tss_counter": 5})"}};

Frame FrameOf(const std::string& body, const char* address = "10.0.0.1",
              EvMode mode = EvMode::kUdpPort, uint8_t ip_protocol = protocol::kUdp,
              uint8_t dscp = 4) {
  const IpAddress host = Must(IpAddress::Parse(address));
  const EnvelopeWriter writer({host, host, Must(IpAddress::Parse("fd00::1")), mode,
                               uet::kDefaultUdpPort, 0, TrailerKind::kCrc32c, ip_protocol});
  const Frame bytes = Hex(body);
  TxFrame frame;
  std::ranges::copy(bytes,
                    writer.Start(frame, {.entropy = 0xc001}, TrafficClass(dscp, 0), bytes.size()));
  Frame joined(frame.size());
  frame.WriteTo(joined.data());
  return joined;
}

std::vector<Frame> EveryCaseInEveryEnvelope() {
  std::vector<Frame> frames;
  for (const auto& [body, fields] : kCases) {
    frames.push_back(FrameOf(body));
    frames.push_back(FrameOf(body, "fd00::2", EvMode::kSrv6Srh));
    frames.push_back(FrameOf(body, "10.0.0.1", EvMode::kSrv6, protocol::kUet));
    frames.push_back(FrameOf(body, "fd00::2", EvMode::kUdpPort, protocol::kUet));
  }
  return frames;
}

class UetCapture : public ::testing::Test {
 protected:
  void Save(const std::vector<Frame>& frames) const {
    std::ofstream file(path_);
    const auto put = [&](const Frame& bytes) {
      file.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
    };
    put(Hex("a1b2c3d4 0002 0004 00000000 00000000 0000ffff 00000001"));
    for (const Frame& frame : frames) {
      put(Hex(absl::StrFormat("%024x%08x", frame.size(), frame.size())));
      put(frame);
    }
  }

  TemporaryDirectory directory_;
  std::string path_ = directory_.path() / "run.pcap";
};

TEST_F(UetCapture, DecodesEveryHeaderInEveryEnvelope) {
  Save(EveryCaseInEveryEnvelope());
  const std::vector<json> frames = Decode(path_);
  ASSERT_EQ(frames.size(), 4 * kCases.size());
  for (size_t i = 0; i < frames.size(); ++i) {
    json expected = {{"protocol", "uet"}, {"crc_ok", true}, {"src_port", 0xc001}};
    expected["dst_port"] = i % 4 < 2 ? json(4793) : json("missing");
    expected.update(json::parse(kCases[i / 4].second));
    ExpectFields(frames[i], expected);
  }
  EXPECT_THAT(Finish(Spraynic({"decode", path_})).out,
              HasSubstr("10.0.0.1 uet write psn=256 source_pdc=5 syn message_id=7"));
  EXPECT_EQ(Decode(path_, {"--uet-port", "49150"}).at(0)["protocol"], "other");
}

TEST_F(UetCapture, TellsTrimmedDamagedAndMalformedFramesApart) {
  const std::string& write = kCases[0].first;
  Frame trimmed = FrameOf(write, "10.0.0.1", EvMode::kUdpPort, protocol::kUdp, DscpPlan().trimmed);
  Frame damaged = FrameOf(write), cut = damaged;
  trimmed.resize(ethernet::kSize + ipv4::kSize + 24);
  damaged.back() ^= 1;
  cut.pop_back();
  Save({trimmed, damaged, cut, FrameOf("1180 0000" + kIds), FrameOf("7800 0000"), FrameOf("0c00")});
  const std::vector<json> frames = Decode(path_);
  ASSERT_EQ(frames.size(), 6);
  ExpectFields(frames[0],
               {{"opcode", "rud_request"}, {"trimmed", true}, {"psn", 256}, {"crc_ok", nullptr}});
  ExpectFields(frames[1], {{"opcode", "write"}, {"crc_ok", false}});
  for (size_t i = 2; i < frames.size(); ++i) EXPECT_EQ(frames[i]["protocol"], "malformed") << i;
  EXPECT_THAT(Finish(Spraynic({"decode", path_})).out, HasSubstr("BAD_CRC"));
}

class Dissector : public UetCapture {
 protected:
  void SetUp() override {
    if (!HasTshark()) GTEST_SKIP() << "tshark is not installed";
  }
};

TEST_F(Dissector, AgreesOnEveryUetHeaderAndCode) {
  std::vector<Frame> frames = EveryCaseInEveryEnvelope();
  for (int code = 0; code < 64; ++code) {
    const std::string byte = absl::StrFormat("%02x", code);
    frames.push_back(FrameOf(absl::StrCat("5000", byte, "00", kIds, "00000000")));
    frames.push_back(FrameOf(absl::StrCat("3a00 0000", kIds, byte, byte, std::string(20, '0'))));
    frames.push_back(FrameOf(absl::StrCat("3180 0000", byte, "03", kStandard, std::string(24, '0'),
                                          byte, byte, std::string(48, '0'))));
    frames.push_back(FrameOf(
        absl::StrCat("3080 0000 0303 0000", kTarget, std::string(16, '0'), byte, byte, "0000")));
    frames.back().back() ^= code % 2;
  }
  for (Frame frame = FrameOf(kCases[0].first); frame.size() > 40; frame.pop_back()) {
    frames.push_back(frame);
  }
  Save(frames);
  ExpectDissectorToAgree(path_);
}

TEST_F(Dissector, AgreesOnRealTraffic) {
  const ProcessResult made =
      Finish(Spraynic({"fabric", "create", "cut", "--trim", "0.3", "--reorder", "0.1"}));
  ASSERT_EQ(made.exit_code, 0) << made;
  const std::pair<std::string, std::vector<std::string>> runs[] = {
      {"mrc --timestamps on --ev-mode srv6-srh",
       {"write_first", "write_last_imm", "sack", "nack", "ack", "trimmed"}},
      {"mrc --ev-mode udp --gid-index 1", {"write_middle", "trimmed"}},
      {"uet --uet-cc both", {"write", "ack_cc", "nack", "trimmed"}},
      {"uet --uet-over ip --ev-mode udp --gid-index 1", {"write", "trimmed"}},
      {"roce", {"roce"}}};
  for (const auto& [options, kinds] : runs) {
    SCOPED_TRACE(options);
    // The listener's capture has the trimmed frames.
    const std::string port = absl::StrCat(FreeTcpPort());
    const auto generator = [&](const std::string& words) {
      return Spraynic(
          absl::StrSplit(absl::StrCat("gen --fabric cut --transport ", options, " ", words), ' '));
    };
    const std::unique_ptr<Process> listener =
        Start(generator("--listen " + port + " --pcap " + path_));
    ASSERT_TRUE(WaitUntilListening(*listener, std::stoi(port))) << listener->err();
    const ProcessResult sent =
        Finish(generator("--connect 127.0.0.1:" + port + " --op write_imm --size 9001 --count 20"));
    ASSERT_EQ(sent.exit_code, 0) << sent;
    Finish(*listener);
    EXPECT_THAT(ExpectDissectorToAgree(path_), IsSupersetOf(kinds));
  }
}

}  // namespace
}  // namespace spraynic::testing
