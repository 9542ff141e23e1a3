// The send queue of an RC QP as a flow of UET messages.
#pragma once

#include <cstdint>

#include "lib/base/prefetch.h"
#include "lib/rdma/work_queues.h"
#include "lib/uet/flow.h"

namespace spraynic::uet {

// Verbs has more to say of a message than an immediate value, and says it in the header data.
namespace qp_header_data {
inline constexpr uint64_t kSolicited = uint64_t{1} << 32;
inline constexpr uint64_t kNoImmediate = uint64_t{1} << 33;
inline constexpr uint64_t kInvalidate = uint64_t{1} << 34;  // The low half is a key.
}  // namespace qp_header_data

class QpFlow final : public Flow {
 public:
  // `connection` is touched when the queue has changed.
  QpFlow(Engine& engine, const Spec& spec, WorkQueues& queues, Task& connection)
      : Flow(engine, spec),
        scheduler_(engine.node().scheduler),
        queues_(queues),
        queue_(queues.send),
        connection_(connection) {}

  bool HasNext() const override { return (to_repeat_ != 0 || queue_.CanBegin()) && !queues_.fault; }
  void PrefetchQueue() const override { Prefetch(&queues_, sizeof queues_); }
  void PrefetchNext() const override { queue_.PrefetchNext(); }
  void Begin(Message& message) override;
  uint32_t BeginAlike(const Message& model, std::span<Message> messages, const uint8_t** data,
                      TxBurst& burst) override;
  const uint8_t* Read(const Message& message, uint32_t offset, uint32_t size,
                      TxBurst& burst) override;
  bool InOnePiece(const Message& message, uint32_t offset, uint32_t size) override {
    return queue_.InOnePiece(message.ticket, offset, size);
  }
  bool Write(const Message& message, uint32_t offset, Bytes data) override;

 private:
  bool NextIsShort() const override { return queue_[NextIndex()].length <= spec().mtu; }
  uint32_t NextIndex() const { return queue_.cursor() - to_repeat_; }
  void Finish(const Message& message) override;
  bool FinishAll(const Message& first, uint32_t count) override;
  void Retry(const Message& message) override;
  std::optional<Nanos> RetryDelay(ReturnCode code, Nanos refused_for) override;
  const uint8_t* AtomicOperands(uint32_t index, uint8_t* out) const;

  Scheduler& scheduler_;
  WorkQueues& queues_;
  SendQueue& queue_;
  Task& connection_;
  uint32_t to_repeat_ = 0;  // After a refusal, how many requests before the cursor are to go again.
  uint8_t not_ready_count_ = 0;
};

}  // namespace spraynic::uet
