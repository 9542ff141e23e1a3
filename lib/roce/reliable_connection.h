// RC, and either end of XRC.
#pragma once

#include <algorithm>
#include <optional>

#include "lib/roce/connection.h"
#include "lib/roce/peer_check.h"
#include "lib/roce/requester.h"
#include "lib/roce/responder.h"

namespace spraynic::roce {

class ReliableConnection final : public Connection {
 public:
  ReliableConnection(const Channel& channel, WorkQueues& queues, Service service)
      : channel_(channel),
        queues_(queues),
        service_(service),
        responder_(channel_, queues, service) {}

  void StartSending() override { requester_.emplace(channel_, queues_, service_); }
  void Stop() override {
    responder_.Stop();
    requester_.reset();
  }

  void TakeLeave() override { responder_.RepeatLastAck(); }

  bool Ready() const override {
    return !channel_.paced() && (responder_.Ready() || (requester_ && requester_->Ready()));
  }
  NextHop next_hop() override { return channel_.next_hop(); }

  // Requests and responses take turns, so that neither starves the other.
  uint32_t Transmit(const TxRoom& room, uint32_t limit, Nanos now) override {
    bool requested = false;
    const uint32_t count = channel_.SendRun(room, limit, now, [&] {
      responder_first_ = !responder_first_;
      if (responder_first_ && responder_.SendNext()) return true;
      if (!queues_.fault && requester_ && requester_->SendNext()) return requested = true;
      return !queues_.fault && responder_.SendNext();
    });
    if (requested) requester_->OnSent(now);
    return count;
  }
  void PrefetchSelf() const override { Prefetch(this, sizeof *this); }
  void PrefetchTurn() const override { queues_.send.PrefetchNext(); }

  void Receive(Packet& packet, RxBurst& burst, Nanos now) override {
    if (!AdmitFromPeer(channel_, service_, burst.envelope(), packet, now)) return;
    if (!packet.Has(kResponse)) {
      responder_.OnRequest(packet);
      if (!burst.empty() && !burst.envelope().congested()) responder_.OnAlike(packet, burst);
      return;
    }
    if (!requester_) return channel_.Count(Counter::kDropUnknownQp);
    requester_->OnResponse(packet, now);
  }
  void FinishBurst(Nanos /*now*/) override { responder_.FinishBurst(); }

  Nanos deadline() const override {
    return std::min(channel_.deadline(), requester_ ? requester_->deadline() : kNever);
  }
  void OnTimer(Nanos now) override {
    channel_.OnTimer(now);
    if (requester_) requester_->OnTimer(now);
  }

  ConnectionStatus Status() const override {
    ConnectionStatus status = requester_ ? requester_->Status() : ConnectionStatus();
    status.expected_psn = responder_.expected() & kMask24;
    status.state_bytes = sizeof *this;
    return status;
  }

 private:
  Channel channel_;
  WorkQueues& queues_;
  Service service_;
  Responder responder_;
  std::optional<Requester> requester_;
  bool responder_first_ = false;
};

}  // namespace spraynic::roce
