// A packet delivery context: a connection that opens with its first packet and closes when idle.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "lib/transport/task.h"
#include "lib/uet/executor.h"
#include "lib/uet/read_collector.h"
#include "lib/uet/receiver.h"
#include "lib/uet/sender.h"

namespace spraynic::uet {

// The initiator sends requests and the target receives them. The other two halves, for the data of
// reads, are made when first needed.
class Pdc final : public Task {
 public:
  // Refers to a PDC for as long as that exists, and is null after.
  using Handle = std::shared_ptr<Pdc* const>;

  // `syn_start` is the start PSN that the initiator first named.
  Pdc(const Link& link, Psn syn_start);
  ~Pdc() override;

  const Link& link() const { return link_; }
  Psn syn_start() const { return syn_start_; }
  Handle handle() const { return handle_; }
  bool finished() const { return state_ == State::kFinished; }
  // Either may be null.
  Sender* sender() { return sender_ ? &*sender_ : nullptr; }
  const Receiver* receiver() const { return receiver_ ? &*receiver_ : nullptr; }

  // For flows, on an initiator.
  bool accepts_flows() const { return state_ == State::kOpen; }
  size_t load() const { return sender_->messages().load(); }
  // The PDC is at least as patient as `retry` while the source has messages on it.
  void Enlist(Source& source, const RetryPolicy& retry);
  void Withdraw(Source& source);
  // It counts as traffic, or the PDC could close before the answer.
  void SendProbe(Ev ev, uint16_t id, Nanos now) {
    active_at_ = now;
    sender_->SendProbe(ev, id);
  }

  // The packet's addresses and IDs are this PDC's.
  void Receive(const Received& received, Nanos now);
  // After that, for a request with no SYN: takes those like it that follow in the burst.
  void ReceiveAlike(Received& received, RxBurst& burst, Nanos now);
  // For a resource that is about to go, since the peer may not be able to ask again.
  void RepeatLastAck();
  // The same for the whole NIC. An idle initiator closes too.
  void TakeLeave();

  void PrefetchSelf() const override { Prefetch(this, sizeof *this); }
  bool Ready() const override { return sender_ && state_ < State::kClosing && sender_->Ready(); }
  NextHop next_hop() override { return link_.channel().next_hop(); }
  uint32_t Transmit(const TxRoom& room, uint32_t limit, Nanos now) override {
    if (link_.initiator) active_at_ = now;  // A target's own probes show no life in its peer.
    link_.peer.convoy = nullptr;
    return sender_->Transmit(room, limit, now);
  }
  void FinishBurst(Nanos now) override;
  Nanos deadline() const override;
  void OnTimer(Nanos now) override;

 private:
  enum class State : uint8_t {
    kUnconfirmed,  // A target under TSS, until a packet has the start PSN that it chose.
    kOpen,
    kDraining,  // An initiator that has been asked to close.
    kClosing,
    kFinished,
  };

  Receiver& EnsureReceiver();
  void OnRequest(const Received& received, Nanos now);
  void OnControl(const Received& received, Nanos now);
  void OnAnswerWhileClosing(const Pds& pds, Nanos now);
  void OnAck(const Received& received, Nanos now);
  void OnNack(const Received& received, Nanos now);
  void OnCloseCommand(const Received& received, Nanos now);
  void Renumber(const Pds& nack, Nanos now);
  void SendReadData();

  // When it closes, or asks again, unless there is traffic first.
  Nanos IdleDeadline() const;
  void Drain();
  void Close(Nanos now);
  void SendClose();
  void Meet(Sender::Fate fate, Nanos now);

  Link link_;
  Psn syn_start_;
  State state_;
  uint8_t closes_sent_ = 0;
  Nanos active_at_ = 0;
  std::shared_ptr<Pdc*> handle_;
  std::optional<Executor> executor_;
  std::optional<Sender> sender_;
  std::optional<ReadCollector> collector_;
  std::optional<Receiver> receiver_;
};

}  // namespace spraynic::uet
