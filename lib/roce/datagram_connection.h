// UD: each request is one packet, to an address of its own.
#pragma once

#include <optional>

#include "lib/roce/channel.h"
#include "lib/roce/connection.h"
#include "lib/transport/psn.h"
#include "lib/transport/verbs_rules.h"

namespace spraynic::roce {

// The largest path MTU that fits the node's ports, and so the largest datagram.
ibv_mtu MaxPathMtu(Node& node);

class DatagramConnection final : public Connection {
 public:
  DatagramConnection(Node& node, WorkQueues& queues)
      : node_(node), queues_(queues), mtu_(BytesOf(MaxPathMtu(node))) {}

  void StartSending() override { next_ = queues_.attributes.sq_psn; }
  void Stop() override { stopped_ = true; }

  void PrefetchSelf() const override { Prefetch(this, sizeof *this); }
  bool Ready() const override { return !queues_.fault && queues_.send.CanBegin(); }
  NextHop next_hop() override { return NextChannel().next_hop(); }
  uint32_t Transmit(const TxRoom& room, uint32_t limit, Nanos now) override;

  void Receive(Packet& packet, RxBurst& burst, Nanos now) override;
  void FinishBurst(Nanos /*now*/) override {}

  Nanos deadline() const override { return kNever; }
  void OnTimer(Nanos /*now*/) override {}

  ConnectionStatus Status() const override {
    return {.next_psn = next_ & kMask24, .state_bytes = sizeof *this};
  }

 private:
  Channel::Spec NextDestination() const;
  Channel& NextChannel();
  bool SendNext();

  Node& node_;
  WorkQueues& queues_;
  uint32_t mtu_;
  std::optional<Channel> channel_;  // To the latest destination.
  Psn next_ = 0;
  bool stopped_ = false;
};

}  // namespace spraynic::roce
