// Which of a NIC's queues a frame is for. Each queue has one range of the QP numbers.
#pragma once

#include <bit>
#include <cstdint>

#include "drivers/driver.h"
#include "drivers/ethdev/classic_bpf.h"
#include "drivers/ethdev/ethdev.h"
#include "drivers/ethdev/port.h"
#include "lib/wire/envelope.h"

namespace spraynic::ethdev {

class Steering {
 public:
  static constexpr int kEveryQueue = -1;

  Steering(const EthdevOptions& options, int queue_count)
      : roce_port_(options.roce_port),
        uet_port_(options.uet_port),
        queue_count_(queue_count),
        shift_(kQpnBits - std::bit_width(static_cast<unsigned>(queue_count - 1))) {}

  int queue_count() const { return queue_count_; }
  void NarrowToQueue(DriverInfo& info, int queue) const;

  bool IsOfATransport(const Envelope& envelope) const {
    return envelope.destination_port == roce_port_ || uet::IsUet(envelope, uet_port_);
  }
  // Groups and management QPs are on every queue. A packet that is for no queue stays `here`.
  int OwnerOf(const Envelope& envelope, int here) const;

  // Asks a port to put packets straight on their owner's queue. Whatever it does with the rules,
  // which misjudge the first packets of a UET connection, OwnerOf still sees every frame.
  void OfferTo(const Port& port) const;

 private:
  static constexpr int kQpnBits = 24;

  void AddFlowRules(uint16_t port_id) const;
  ClassicBpf FanoutProgram() const;
  void EmitChoice(ClassicBpf& code, uint32_t ip_offset, bool v4) const;

  uint16_t roce_port_;
  uint16_t uet_port_;
  int queue_count_;
  int shift_;  // From a QP number to its queue.
};

}  // namespace spraynic::ethdev
