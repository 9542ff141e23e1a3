// What shortens the NIC's polls, and what each frame's CRC is told to fetch.
#include "lib/nic/pace.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <vector>

#include "lib/transport/tx_burst.h"

namespace spraynic {
namespace {

// Sends 2,000 packets at time 0, and resends one in `one_in`.
void SendLosing(Pace& pace, uint32_t one_in) {
  for (uint32_t sent = 0; sent < 2000; sent += one_in) pace.OnSent(one_in, 1, 0);
}

TEST(Pace, TurnsShortenWithTheRateOfLossAndRecover) {
  Pace pace;
  const Pace::Limits bulk = pace.At(0);
  SendLosing(pace, 100);
  const Pace::Limits seldom = pace.At(0);
  EXPECT_LT(seldom.turn, bulk.turn);
  EXPECT_LT(seldom.backlog, bulk.backlog);
  SendLosing(pace, 20);
  EXPECT_LT(pace.At(0).turn, seldom.turn);
  EXPECT_LT(pace.At(0).backlog, seldom.backlog);
  SendLosing(pace, 100);
  EXPECT_EQ(pace.At(0).turn, seldom.turn);
  EXPECT_EQ(pace.At(kMillisecond).turn, bulk.turn);
}

TEST(Pace, ALonePacketOutweighsLossForAWhile) {
  Pace pace;
  pace.OnLonePacketInBulk(0);
  SendLosing(pace, 100);
  EXPECT_TRUE(pace.shared(kMicrosecond));
  EXPECT_EQ(pace.At(kMicrosecond).poll, Pace::kShortestTurn);
  EXPECT_FALSE(pace.shared(kMillisecond));
  EXPECT_EQ(pace.At(kMillisecond).poll, Pace::kUnlimited);
}

// Each payload is an offset and a size.
std::vector<ptrdiff_t> LeadsOf(std::initializer_list<std::pair<uint32_t, uint32_t>> payloads) {
  TxBurst burst(false);
  for (const auto& [offset, size] : payloads) {
    TxFrame& frame = burst.Add();
    frame.payload = &kBlankPayload[offset];
    frame.payload_size = size;
  }
  burst.SetLeads();
  std::vector<ptrdiff_t> leads;
  for (const TxFrame& frame : burst.frames()) leads.push_back(frame.lead);
  return leads;
}

TEST(Leads, GoPastABurstOnlyAlongOneBuffer) {
  using ::testing::ElementsAre;
  EXPECT_THAT(LeadsOf({{0, 256}, {256, 256}, {512, 256}}), ElementsAre(512, 512, 512));
  EXPECT_THAT(LeadsOf({{3000, 256}, {256, 256}, {0, 256}}), ElementsAre(-3000, 0, 0));
  EXPECT_THAT(LeadsOf({{0, 256}, {256, 256}, {512, 8}}), ElementsAre(0, 0, 0));
  EXPECT_THAT(LeadsOf({{0, 256}}), ElementsAre(0));
}

}  // namespace
}  // namespace spraynic
