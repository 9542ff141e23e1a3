// A real NIC with one QP, on a driver that the test scripts. The test plays the peer. Only this
// class knows how a Nic and its QPs are set up.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <memory>
#include <vector>

#include "lib/nic/nic.h"
#include "tests/mrc/frame.h"

namespace spraynic::testing {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using Frames = std::vector<Frame>;
using Values = std::vector<int64_t>;

inline constexpr int kMtu = 1024;
inline constexpr int kNominalSize = kMtu + 44 + 40;
inline constexpr int64_t kPeerQpn = 0x123456;
inline constexpr int64_t kRegion = 0x7000'0000'0000;
inline constexpr Nanos kRtt = 12'800;
inline constexpr DscpPlan kDscp{1, 2, 3, 4, 5, 6};

// The PSN of packet n, in either direction. It wraps after packet 1.
constexpr int64_t Seq(int64_t n) { return (n - 2) & 0xffffff; }

// Ranges of opcodes, and one field of each frame.
Frames Of(const Frames& frames, int64_t first_opcode, int64_t last_opcode = 0);
inline Frames Writes(const Frames& frames) { return Of(frames, kFirst, kOnlyImm); }
Values Column(const Frames& frames, int64_t Frame::* field);
// Throws unless there is exactly one.
Frame One(const Frames& frames, int64_t opcode);

class Bench : public ::testing::Test {
 protected:
  static constexpr int kRegionSize = 1 << 20;

  struct Settings {
    NicConfig nic{.wire = {.dscp = kDscp}};
    bool ipv6 = false;
    int ports = 4;
    uint8_t rc_timeout = 14;
    uint8_t rc_retry_count = 7;
    uint32_t completions = 1024;
    uint32_t qp_access = IBV_ACCESS_REMOTE_WRITE;
  };

  Bench();
  ~Bench() override;

  // Makes a new NIC and QP from `settings`, with zeroed memory. Tests start with one.
  void Restart();
  // Connects one more QP, to which later calls apply.
  void AddQp(int64_t peer_qpn);

  // The peer's packets. Write number n fills MTU number n of the region with n + 1.
  Frame FromPeer(int64_t opcode) const;
  Frame Write(int n, int64_t opcode = kOnly, int message_packets = 1) const;
  // Everything up to packet `cack` has arrived, and so have the packets in `bitmap` from there.
  Frame Sack(int cack, uint64_t bitmap = 1) const;
  // Answers `cause`, a Write or a probe.
  Frame SackFor(const Frame& cause, int cack, uint64_t bitmap = 1) const;
  Frame Nack(const Frame& cause, int reason) const;
  Frame Ack(int n, int syndrome = 0x1f) const;

  // Each returns what the NIC sends in consequence. A burst reached the port `age` ago.
  Frames Feed(const Frame& frame, Nanos age = 0) { return FeedBurst({frame}, age); }
  Frames FeedBurst(const Frames& burst, Nanos age = 0);
  Frames FeedBytes(std::vector<uint8_t> bytes);
  Frames Wait(Nanos duration);
  Frames Post(uint32_t length, std::optional<uint32_t> immediate = std::nullopt);
  // Only queues. Requests have the ids 0, 1, 2 and so on, and are read from the start of `source`.
  absl::Status Enqueue(uint32_t length, ibv_wr_opcode opcode = IBV_WR_RDMA_WRITE,
                       uint32_t immediate = 0);
  void PostReceives(int count);

  std::vector<ibv_wc> Completions();
  std::vector<ibv_wc_status> Statuses();
  // The first byte of each of the first `count` MTUs of the region.
  Values Placed(int count) const;
  uint32_t Register(uint32_t access, Domain domain = 0);
  int64_t Count(Counter counter) const;
  int64_t qpn() const;
  bool Failed() const;
  const Nscc& congestion() const;
  EvSet& evs() const;
  EvState StateOf(const Frame& sent) const;
  uint16_t StartEvProbe(Ev ev);
  std::optional<Nanos> EvProbeResult(uint16_t id) const;

  Settings settings;
  mrc::ConnectionConfig& config = settings.nic.mrc;
  Nanos now = 0;
  PortMask live_ports = 0;
  PortMask free_ports = 0;
  std::vector<uint8_t> memory;
  std::vector<uint8_t> source;
  std::vector<ibv_event_type> events;
  uint32_t rkey = 0;
  uint32_t lkey = 0;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace spraynic::testing
