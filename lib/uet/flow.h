// An ordered stream of messages to one resource, such as the send queue of a QP.
#pragma once

#include <cstdint>
#include <optional>

#include "lib/transport/task.h"
#include "lib/uet/engine.h"

namespace spraynic::uet {

// A flow borrows a PDC for as long as it has messages in flight, and owns no transport state. When
// a message fails, no more are begun until all that are in flight have ended.
//
// Its virtual functions are called from inside the NIC. They may call Wake, but must not destroy a
// flow; FinishBurst, which follows the end of each message, may not either.
class Flow : public Source, public Task {
 public:
  struct Spec {
    IpAddress address;                 // The NIC has one of the same family.
    uint32_t number = 0;               // The resource's absolute address.
    std::optional<uint32_t> relative;  // If set, it goes on the wire instead.
    uint32_t job = 0;
    uint32_t initiator = 0;  // The absolute address of the sender.
    Delivery delivery = Delivery::kRud;
    uint32_t mtu = kMaxPathMtu;  // A power of two, within Engine::MaxPayloadTo.
    RetryPolicy retry;
  };

  Flow(Engine& engine, const Spec& spec) : engine_(engine), spec_(spec) {}
  // Messages in flight are given up, and their memory is not touched again.
  ~Flow() override;

  const Spec& spec() const { return spec_; }
  // Whether nothing is in flight.
  bool drained() const { return in_flight_ == 0; }
  // The PDC that it last used. Null if that has closed.
  Pdc* pdc() const { return pdc_ != nullptr ? *pdc_ : nullptr; }

  // Call when HasNext may have become true. The NIC's next Transmit sends.
  void Wake() {
    if (!in_line_ && !halted_ && HasNext()) Enlist();
  }

  void FinishBurst(Nanos now) override;
  Nanos deadline() const override { return halted_ && drained() ? resume_at_ : kNever; }
  void OnTimer(Nanos now) override { FinishBurst(now); }

 protected:
  // For Begin: fills in where the message goes.
  void Address(Message& message) const {
    Request& request = message.request;
    request.target = spec_.relative.value_or(spec_.number);
    if (spec_.relative) request.flags |= Request::kRelative;
    request.job = spec_.job;
    request.initiator = spec_.initiator;
    request.generation = generation_;
    message.mtu_bits = std::countr_zero(spec_.mtu);
  }

  // Optional: whether the message that HasNext promises fits in a packet.
  virtual bool NextIsShort() const { return false; }
  // Each message ends, in the order begun, with one of these two.
  virtual void Finish(const Message& message) = 0;
  // Optional, as Source::OnSuccesses.
  virtual bool FinishAll(const Message& /*first*/, uint32_t /*count*/) { return false; }
  // It had no effect, and is to be begun again before any later one.
  virtual void Retry(const Message& message) = 0;
  // Asked for the first message of each run that is refused with a code that IsTransient: how long
  // to wait, or nothing to Finish it instead. kBadGeneration also stands for a PDC that the peer
  // had lost. Unless IsNotReady, such refusals have gone on for `refused_for`.
  virtual std::optional<Nanos> RetryDelay(ReturnCode code, Nanos refused_for) = 0;

 private:
  void OnEnd(const Message& message, Nanos now) final;
  bool OnSuccesses(const Message& first, uint32_t count) final;
  void OnDismissed() final { engine_.node().scheduler.Touch(*this); }
  void Enlist();
  bool ShouldRetry(ReturnCode code, Nanos now);

  Engine& engine_;
  Spec spec_;
  Pdc::Handle pdc_;
  uint8_t generation_ = 0;
  bool retrying_ = false;  // Some message of this run is to be sent again.
  Nanos refused_since_ = kNever;
  Nanos resume_at_ = 0;
};

}  // namespace spraynic::uet
