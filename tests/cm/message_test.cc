// The CM's datagrams, against bytes laid out from the tables of the specification.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "lib/wire/cm_message.h"

namespace spraynic {
namespace {

using Kind = CmMessage::Kind;

// `body` is followed by zeros, except for 0xaa where private data starts.
void ExpectLayout(CmMessage message, const std::string& attribute, const std::string& body,
                  size_t private_offset) {
  const std::string bytes = absl::HexStringToBytes(
      absl::StrReplaceAll("01070203 00000000 1112131415161718" + attribute + body, {{" ", ""}}));
  Mad expected{};
  std::ranges::copy(bytes, expected.begin());
  expected[24 + private_offset] = message.private_data[0] = 0xaa;
  message.transaction = 0x1112131415161718;
  EXPECT_EQ(message.Serialize(), expected) << attribute;
  EXPECT_EQ(CmMessage::Parse(expected), message) << attribute;
  EXPECT_EQ(message.PrivateData().size(), 232 - private_offset) << attribute;
}

TEST(CmMessage, Req) {
  ExpectLayout({.kind = Kind::kReq,
                .local_id = 0x01020304,
                .service_id = IpServiceId(0x106, 7174),
                .guid = 0x2122232425262728,
                .qpn = 0x313233,
                .psn = 0x414243,
                .transport = CmMessage::Transport::kXrc,
                .responder_resources = 4,
                .initiator_depth = 9,
                .retry_count = 6,
                .rnr_retry_count = 5,
                .flow_control = true,
                .srq = true,
                .ece_vendor = 0x0015b3,
                .ece_options = 0x51525354,
                .mtu = 3,
                .local_gid = IpAddress::FromV4(0x0a000001),
                .remote_gid = IpAddress::FromV4(0x0a000002),
                .flow_label = 0xabcde,
                .traffic_class = 0x68,
                .hop_limit = 64,
                .ack_timeout = 19,
                .remote_response_timeout = 20,
                .local_response_timeout = 16,
                .max_retries = 15},
               "0010 0000 51525354",
               "01020304 000015b3 0000000001061c06 2122232425262728 00000000 00000000"
               "31323304 00000009 000000a7 41424386 ffff35f9 ffffffff"
               "00000000000000000000ffff0a000001 00000000000000000000ffff0a000002"
               "abcde000 68400098",
               140);
}

TEST(CmMessage, Rep) {
  ExpectLayout({.kind = Kind::kRep,
                .local_id = 1,
                .remote_id = 2,
                .guid = 0x2122232425262728,
                .qpn = 0x313233,
                .xrc_qpn = 0x343536,
                .psn = 0x414243,
                .responder_resources = 4,
                .initiator_depth = 9,
                .rnr_retry_count = 5,
                .flow_control = true,
                .srq = true,
                .ece_vendor = 0xa1a2a3},
               "0013 0000 00000000",
               "00000001 00000002 00000000 313233a1 343536a2 414243a3 040901b0 2122232425262728",
               36);
}

TEST(CmMessage, TheShortOnes) {
  const std::string ids = " 0000 00000000 00000001 00000002";
  ExpectLayout({.kind = Kind::kMra,
                .local_id = 1,
                .remote_id = 2,
                .service_timeout = 24,
                .subject = CmMessage::Subject::kRep},
               "0011" + ids, "40c0", 10);
  ExpectLayout(
      {.kind = Kind::kRej, .local_id = 1, .remote_id = 2, .reason = CmMessage::Reason::kConsumer},
      "0012" + ids, "0000001c", 84);
  ExpectLayout({.kind = Kind::kRej,
                .local_id = 1,
                .remote_id = 2,
                .guid = 0x2122232425262728,
                .subject = CmMessage::Subject::kOther,
                .reason = CmMessage::Reason::kTimeout},
               "0012" + ids, "80100004 2122232425262728", 84);
  ExpectLayout({.kind = Kind::kRtu, .local_id = 1, .remote_id = 2}, "0014" + ids, "", 8);
  ExpectLayout({.kind = Kind::kDreq, .local_id = 1, .remote_id = 2, .qpn = 0x313233}, "0015" + ids,
               "31323300", 12);
  ExpectLayout({.kind = Kind::kDrep, .local_id = 1, .remote_id = 2}, "0016" + ids, "", 8);
  ExpectLayout({.kind = Kind::kSidrReq, .local_id = 1, .service_id = IpServiceId(0x111, 7174)},
               "0017 0000 00000000", "00000001 ffff0000 0000000001111c06", 16);
  ExpectLayout({.kind = Kind::kSidrRep,
                .remote_id = 1,
                .service_id = IpServiceId(0x111, 7174),
                .qpn = 0x313233,
                .qkey = 0x01234567,
                .reason = CmMessage::Reason::kSidrRejected},
               "0018 0000 00000000", "00000001 02000000 31323300 0000000001111c06 01234567", 96);
}

TEST(CmMessage, RefusesOtherDatagrams) {
  const Mad good = CmMessage{}.Serialize();
  ASSERT_TRUE(CmMessage::Parse(good));
  EXPECT_FALSE(CmMessage::Parse(Bytes(good).first(255)));
  EXPECT_FALSE(CmMessage::Parse({}));
  for (const size_t at : {0, 1, 2, 3, 16, 17}) {
    Mad bad = good;
    bad[at] ^= 0x40;
    EXPECT_FALSE(CmMessage::Parse(bad)) << at;
  }
}

TEST(IpCmHeader, HasIpv4AtTheEndOfItsFields) {
  std::array<uint8_t, IpCmHeader::kSize> bytes;
  IpCmHeader{IpAddress::FromV4(0x0a000001), IpAddress::FromV4(0x0a000002), 0x1234}.Write(
      bytes.data());
  EXPECT_EQ(absl::BytesToHexString(std::string(bytes.begin(), bytes.end())),
            "00401234"
            "0000000000000000000000000a000001"
            "0000000000000000000000000a000002");
  EXPECT_EQ(IpCmHeader::Read(bytes.data())->destination, IpAddress::FromV4(0x0a000002));
  bytes[1] = 0x50;
  EXPECT_FALSE(IpCmHeader::Read(bytes.data()));
}

}  // namespace
}  // namespace spraynic
