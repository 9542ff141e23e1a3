// A queue of operations to one peer in one delivery mode.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "lib/endpoint/outbound.h"
#include "lib/uet/flow.h"

namespace spraynic::endpoint {

class Lane final : public uet::Flow {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    // The lane has done with it.
    virtual void OnSent(Outbound& outbound, const uet::Message& message) = 0;
  };

  Lane(uet::Engine& engine, const Spec& spec, Listener& listener)
      : Flow(engine, spec), listener_(listener) {}

  void Push(Outbound& outbound) {
    waiting_.push_back(&outbound);
    Wake();
  }
  // Takes out the next that would be begun. Null if there is none.
  Outbound* Pop();

  bool HasNext() const override {
    return (!waiting_.empty() || !refused_.empty()) && in_flight_ < allowance_;
  }
  void Begin(uet::Message& message) override;
  const uint8_t* Read(const uet::Message& message, uint32_t offset, uint32_t size,
                      TxBurst& burst) override;
  bool InOnePiece(const uet::Message& message, uint32_t offset, uint32_t size) override;
  bool Write(const uet::Message& message, uint32_t offset, Bytes data) override;

 private:
  void Finish(const uet::Message& message) override;
  void Retry(const uet::Message& message) override;
  std::optional<Nanos> RetryDelay(ReturnCode code, Nanos refused_for) override;

  Listener& listener_;
  std::deque<Outbound*> waiting_;
  std::vector<Outbound*> refused_;
  // Whatever follows a refused message is sent in vain. So after a refusal one goes alone, and each
  // success allows one more.
  uint64_t allowance_ = UINT32_MAX;
  Nanos pause_ = 0;
  uint8_t doubts_ = 0;   // How many of the next long sends are taken to be early.
  bool absent_ = false;  // No endpoint has been found at the address, though it was given time.
};

}  // namespace spraynic::endpoint
