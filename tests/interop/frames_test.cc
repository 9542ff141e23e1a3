// scapy builds frames for our NIC, and it and tshark read the frames that our NIC builds.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_split.h"
#include "tests/interop/place.h"

namespace spraynic::testing {
namespace {

using ::testing::IsSupersetOf;

class Frames : public ::testing::Test {
 protected:
  void SetUp() override {
    if (Finish({.argv = {"sh", "-c", "/usr/bin/python3 -c 'import scapy' && command -v tshark"}})
            .exit_code != 0) {
      GTEST_SKIP() << "needs python3-scapy and tshark";
    }
  }

  // What read_capture.py met and compared.
  std::vector<std::string> ReadCapture() const {
    return absl::StrSplit(OutputOf(Python("read_capture.py", {SpraynicPath(), file_})),
                          absl::ByAnyChar(" \n"));
  }

  const TemporaryDirectory directory_;
  const std::string file_ = directory_.path() / "file";
};

TEST_F(Frames, ScapyHoldsARoceConversationWithAndWithoutSrv6) {
  if (const auto reason = VethPair::Unavailable()) GTEST_SKIP() << *reason;
  const Site site;
  site.Join("ours", site, "theirs");
  const std::unique_ptr<Process> server =
      site.StartListener(Words({SpraynicPath(), "run", "--stats", file_},
                               "--transport roce --port af_packet:ours --address 10.5.0.1/24 -- "
                               "ibv_rc_pingpong -g 0 -m 1024 -s 1502 -n 4 -e -p 18515"),
                         18515);
  const ProcessResult client =
      Finish(site.Inside(Python("scapy_peer.py", {"theirs", "10.5.0.2", "18515"})));
  ASSERT_EQ(client.exit_code, 0) << client << server->err();
  const ProcessResult served = Finish(*server);
  ASSERT_EQ(served.exit_code, 0) << served;
  EXPECT_THAT(ReadCounters(file_), IsSupersetOf(CounterValues{{"drop_bad_icrc", 1},
                                                              {"drop_malformed", 0},
                                                              {"rx_cnps", 1},
                                                              {"rx_duplicates", 1},
                                                              {"rx_payload_bytes", 4 * 1502}}));
}

TEST_F(Frames, TsharkAndScapyReadEveryRoceOperation) {
  const std::unique_ptr<Process> server = Start(Words(
      {SpraynicPath(), "run", "--transport", "roce", "--", kOperations}, "serve 127.0.0.1 7"));
  ASSERT_TRUE(WaitUntilOurCmListens(*server)) << server->err();
  OutputOf(Words({SpraynicPath(), "run", "--transport", "roce", "--pcap", file_, "--", kOperations},
                 "connect 127.0.0.1 7 bad-key"));
  EXPECT_THAT(
      ReadCapture(),
      IsSupersetOf({"ConnectRequest", "ConnectReply", "ReadyToUse", "DisconnectRequest",
                    "rc_send_only_imm", "rc_write_middle", "rc_read_response_last", "rc_fetch_add",
                    "rc_compare_swap", "rc_atomic_ack", "rc_ack", "scapy:crc_ok", "tshark:qkey",
                    "tshark:rkey", "tshark:compare", "tshark:original", "tshark:msn"}));
}

TEST_F(Frames, TsharkAndScapyReadMrcInSrv6) {
  for (const std::string mode : {"srv6", "srv6-srh"}) {
    OutputOf(Words({SpraynicPath(), "gen", "--pcap", file_},
                   "--transport mrc --verify --count 8 --size 9001 --ev-mode " + mode));
    EXPECT_THAT(ReadCapture(),
                IsSupersetOf({"write_first", "write_last_imm", "sack", "ack", "scapy:crc_ok",
                              mode == "srv6" ? "scapy:srv6_dst" : "scapy:srh_segments",
                              mode == "srv6" ? "tshark:srv6_dst" : "tshark:srh_segments"}));
  }
}

TEST_F(Frames, TsharkAndScapyReadTheHeadersBeforeUet) {
  OutputOf(Words({SpraynicPath(), "gen", "--pcap", file_},
                 "--transport uet --verify --count 8 --size 9001 --ev-mode srv6-srh"));
  EXPECT_THAT(ReadCapture(), IsSupersetOf({"scapy:srh_segments", "scapy:udp_length",
                                           "tshark:srh_segments", "tshark:udp_length"}));
}

}  // namespace
}  // namespace spraynic::testing
