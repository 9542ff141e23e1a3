// The sending half of an MRC QP (§6.2, §7.4, §8). It ties the shared parts to MRC's packets.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>

#include "lib/mrc/context.h"
#include "lib/mrc/prober.h"
#include "lib/mrc/segmenter.h"
#include "lib/transport/ev_set.h"
#include "lib/transport/nscc.h"
#include "lib/transport/retransmitter.h"
#include "lib/transport/retry_timer.h"
#include "lib/transport/sack_window.h"
#include "lib/transport/tail_probe_timer.h"

namespace spraynic::mrc {

class Requester {
 public:
  // After this long with nothing to send, a QP frees its per-packet records.
  static constexpr Nanos kIdleAfter = 10 * kMillisecond;

  Requester(Context& context, Psn first_psn, const RetryPolicy& retry, uint64_t seed);

  bool Ready() const { return probe_due_ || DataReady(); }

  // READY in the terms of §8.3: there is a packet to send, and both windows allow it.
  bool DataReady() const {
    if (stuck_ || !(nscc_.CanSend() || NothingInFlight())) return false;
    if (retransmitter_.queued_count() != 0) return window_.Admits(retransmitter_.OldestQueued());
    return segmenter_.HasNext() && window_.Admits(window_.next());
  }

  // Sends up to `limit` packets while Ready, and returns how many. 0 if `room` is only on planes
  // that this QP cannot use.
  uint32_t Transmit(const TxRoom& room, uint32_t limit, Nanos now);

  void OnSack(const Received& received, Nanos now);
  void OnNack(const Received& received, Nanos now);
  void OnAck(const Received& received, Nanos now);

  Nanos deadline() const {
    return std::min({retry_timer_.deadline(), tail_timer_.deadline(), idle_at_});
  }
  void OnTimer(Nanos now);

  void FollowProfiles();

  EvSet& evs() { return evs_; }
  const SackWindow& window() const { return window_; }
  const Retransmitter& retransmitter() const { return retransmitter_; }
  const Nscc& congestion() const { return nscc_; }
  Nanos round_trip() const { return tail_timer_.round_trip(); }
  uint64_t retransmit_count() const { return retransmit_count_; }
  size_t state_bytes() const;

 private:
  using WritePacket = Segmenter::WritePacket;

  // Then no SACK is coming to correct a byte count that a lost one left too high.
  bool NothingInFlight() const {
    return window_.next() - window_.oldest() ==
           window_.sacked_count() + retransmitter_.queued_count();
  }

  // What is left of one turn to send.
  struct Turn {
    void Spend(uint32_t count, uint32_t nominal_size) {
      packets -= count;
      bytes -= int64_t{count} * WireSize(nominal_size);
    }
    // The nominal size leaves out the encapsulation.
    static uint32_t WireSize(uint32_t nominal_size) { return nominal_size + kLongestHeaders / 2; }

    PortMask planes;
    uint32_t packets;
    int64_t bytes;
  };

  // requester_send.cc. The first two return false if the packet could not go.
  bool SendNew(Turn& turn, Nanos now);
  bool Resend(Turn& turn, Nanos now);
  Ev Launch(PortMask planes, Nanos now);
  void SendMiddlesAfter(const WritePacket& packet, Turn& turn, Nanos now);
  void SendTailProbe(Nanos now);
  void RepeatLastPacket(Nanos now);
  std::optional<Bytes> Read(const WritePacket& packet);
  void Emit(WritePacket& packet, Bytes payload, Ev ev, Nanos now);

  // requester_feedback.cc
  std::optional<Ev> EchoedEv(Entropy entropy, std::optional<Ev> recorded) const;
  std::optional<Ev> RecordedEv(Psn psn) const;
  std::optional<Nanos> TriggerSendTime(const Received& received, Psn trigger, Nanos now);
  std::optional<Nanos> NetworkRtt(uint16_t timestamp, std::optional<Nanos> sent_at,
                                  Nanos arrival) const;
  uint32_t NewlyReceivedBytes(const Sack& sack);
  void AfterAck(Psn former_oldest, Nanos now);
  void DetectLosses(const Sack& sack, Psn cumulative, Nanos sent_at, Nanos now);
  void RetireEv(Ev ev);

  // requester.cc
  void OnProgress(Nanos now);
  void OnTimeout(Nanos now);
  void Fail(ibv_wc_status status) { context_.queues.fault = {.send_status = status}; }

  Context& context_;
  Segmenter segmenter_;
  SackWindow window_;
  Retransmitter retransmitter_;
  RetryTimer retry_timer_;
  TailProbeTimer tail_timer_;
  EvSet evs_;
  std::unique_ptr<EvFollower> follower_;  // Null without an EV profile.
  Prober prober_;
  Nscc nscc_;
  Psn sacked_through_;           // The largest cack_psn so far. Transport ACKs do not move it.
  uint32_t received_units_ = 0;  // The largest rcvd_bytes so far.
  uint32_t sack_threshold_;
  uint8_t data_dscp_;
  // The next packet's memory is not readable. Its request fails when it becomes the oldest.
  bool stuck_ = false;
  // A tail probe takes its turn like data, or many QPs' probes could fill a busy link.
  bool probe_due_ = false;
  Nanos last_sent_at_ = 0;
  Nanos idle_at_ = kNever;
  uint64_t retransmit_count_ = 0;
};

}  // namespace spraynic::mrc
