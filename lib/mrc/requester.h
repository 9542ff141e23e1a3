// The sending half of an MRC QP (§6.2, §7.4, §8). It ties the shared parts to MRC's packets.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "lib/mrc/context.h"
#include "lib/mrc/prober.h"
#include "lib/mrc/segmenter.h"
#include "lib/transport/ev_set.h"
#include "lib/transport/nscc.h"
#include "lib/transport/recovery.h"
#include "lib/transport/turn.h"

namespace spraynic::mrc {

class Requester {
 public:
  Requester(Context& context, Psn first_psn, const RetryPolicy& retry, uint64_t seed);

  bool Ready() const { return recovery_.probe_due() || DataReady(); }

  // READY in the terms of §8.3: there is a packet to send, and both windows allow it.
  bool DataReady() const {
    // With nothing in flight, no SACK is coming to correct a byte count that a lost one left too
    // high.
    if (stuck_ || !(nscc_.CanSend() || recovery_.packets_in_flight() == 0)) return false;
    return recovery_.MaySend([this] { return segmenter_.HasNext(); });
  }

  // Sends up to `limit` packets while Ready, and returns how many. 0 if `room` is only on planes
  // that this QP cannot use.
  uint32_t Transmit(const TxRoom& room, uint32_t limit, Nanos now);
  void PrefetchTurn() const {
    context_.queues.send.PrefetchNext();
    retransmitter().PrefetchRecords();
    evs_.Prefetch();
  }

  void OnSack(const Received& received, Nanos now);
  void OnNack(const Received& received, Nanos now);
  void OnAck(const Received& received, Nanos now);

  Nanos deadline() const { return recovery_.deadline(); }
  void OnTimer(Nanos now);

  void FollowProfiles();

  EvSet& evs() { return evs_; }
  const EvSet& evs() const { return evs_; }
  const Recovery& recovery() const { return recovery_; }
  const SackWindow& window() const { return recovery_.window(); }
  const Retransmitter& retransmitter() const { return recovery_.retransmitter(); }
  const Nscc& congestion() const { return nscc_; }
  uint64_t retransmit_count() const { return retransmit_count_; }
  size_t state_bytes() const;

 private:
  using WritePacket = Segmenter::WritePacket;

  // requester_send.cc. The first two return false if the packet could not go.
  bool SendNew(Turn& turn, Nanos now);
  bool Resend(Turn& turn, Nanos now);
  void SendMiddlesAfter(const WritePacket& packet, Turn& turn, Nanos now);
  void SendAlikeAfter(const WritePacket& packet, Turn& turn, Nanos now);
  uint32_t RoomForCopies(uint32_t size, const Turn& turn) const;
  void LaunchCopies(uint32_t count, const WritePacket& packet, Turn& turn, Nanos now);
  void SendTailProbe(Nanos now);
  void RepeatLastPacket(Nanos now);
  std::optional<Bytes> Read(const WritePacket& packet);
  void Emit(WritePacket& packet, Bytes payload, Ev ev, Nanos now);

  // requester_feedback.cc
  std::optional<Ev> EchoedEv(Entropy entropy, std::optional<Ev> recorded) const;
  std::optional<Ev> RecordedEv(Psn psn) const;
  std::optional<Nanos> NetworkRtt(uint16_t timestamp, std::optional<Nanos> sent_at,
                                  Nanos arrival) const;
  uint32_t NewlyReceivedBytes(const Sack& sack);
  void AfterAck(Psn former_oldest, Nanos now);
  void DetectLosses(const Sack& sack, Psn cumulative, Nanos sent_at, Nanos now);
  void RetireEv(Ev ev);
  void HeedPeerPorts();

  // requester.cc
  void OnProgress(Nanos now);
  void Fail(ibv_wc_status status) { context_.queues.fault = {.send_status = status}; }

  Context& context_;
  Segmenter segmenter_;
  Recovery recovery_;
  EvSet evs_;
  std::unique_ptr<EvFollower> follower_;  // Null without an EV profile.
  Prober prober_;
  Nscc nscc_;
  Psn sacked_through_;           // The largest cack_psn so far. Transport ACKs do not move it.
  uint32_t received_units_ = 0;  // The largest rcvd_bytes so far.
  uint32_t sack_threshold_;
  PortMask heeded_ports_ = ~PortMask{0};
  uint8_t data_dscp_;
  // The next packet's memory is not readable. Its request fails when it becomes the oldest.
  bool stuck_ = false;
  uint64_t retransmit_count_ = 0;
};

}  // namespace spraynic::mrc
