// The sending half of a reliable RoCEv2 QP: go-back-N.
#pragma once

#include <algorithm>
#include <cstdint>

#include "lib/rdma/work_queues.h"
#include "lib/roce/channel.h"
#include "lib/transport/connection_status.h"
#include "lib/transport/gap_watch.h"
#include "lib/transport/retry_timer.h"
#include "lib/transport/tail_probe_timer.h"

namespace spraynic::roce {

class Requester {
 public:
  // RoCEv2 has no window, but each loss wastes whatever was sent after it.
  static constexpr uint32_t kMaxOutstanding = 1024;

  Requester(Channel& channel, WorkQueues& queues, Service service);

  bool Ready() const;
  // Sends the next packet. False if there is none.
  bool SendNext();
  // After a run of SendNext that sent something.
  void OnSent(Nanos now);

  void OnResponse(const Packet& packet, Nanos now);

  Nanos deadline() const {
    return std::min({retry_timer_.deadline(), tail_timer_.deadline(), resume_at_});
  }
  void OnTimer(Nanos now);

  ConnectionStatus Status() const;

 private:
  // The request that holds `next_`, or the queue's cursor.
  uint32_t Sending() const { return Later(sending_, queue_.begin_index()); }

  // If not, silence means only that the QP is waiting for its turn to send.
  bool AnswerIsDue() const { return Before(oldest_, asked_); }

  bool SendProbe();
  void SendMiddlesAfter(const Bth& bth);
  void SendAlikeAfter(Headers headers, ibv_wr_opcode opcode);
  bool AcknowledgeBefore(Psn end);
  void CompleteOldest();
  void OnFetched(const Packet& packet, Psn psn);
  void OnNak(Syndrome syndrome, Nanos now);
  void OnProgress(Nanos now);
  void RestartTimers(Nanos now);
  void GoBack();
  void Probe() { probes_left_ = next_ == oldest_ ? 0 : 2; }
  void Fail(ibv_wc_status status) { queues_.fault = {.send_status = status}; }

  Channel& channel_;
  WorkQueues& queues_;
  SendQueue& queue_;
  Service service_;
  uint32_t mtu_;
  Psn oldest_;    // Not yet acknowledged.
  Psn next_;      // To be sent, or sent again.
  Psn frontier_;  // Never sent.
  Psn asked_;     // The end of the packets for which this pass has asked for an answer.
  uint32_t sending_;
  uint32_t responses_awaited_ = 0;
  uint64_t retransmit_count_ = 0;
  // The next packet's memory is not accessible. Its request fails when it becomes the oldest.
  bool stuck_ = false;
  uint8_t probes_left_ = 0;
  GapWatch response_gap_;

  RetryTimer retry_timer_;
  // Probes well before the retry timer would, and at no cost in retries.
  TailProbeTimer tail_timer_;
  Nanos tail_slack_;
  Psn timed_psn_ = 0;
  Nanos timed_since_ = kNever;

  Nanos resume_at_ = kNever;  // After an RNR NAK.
  uint8_t not_ready_count_ = 0;
};

}  // namespace spraynic::roce
