// The target's half of the semantics sublayer: carries out the messages of one PDC.
#pragma once

#include <cstdint>
#include <functional>

#include "absl/container/flat_hash_map.h"
#include "lib/uet/consumer.h"
#include "lib/uet/link.h"
#include "lib/uet/read_replies.h"

namespace spraynic::uet {

class Executor final : public Consumer {
 public:
  // `on_read` is called when `replies()` has gained a message.
  Executor(const Link& link, std::function<void()> on_read);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor() override { Abandon(); }

  ReadReplies& replies() { return replies_; }

  bool HasRoom() const override { return replies_.HasRoom(); }
  const Guarantee* Take(const Delivered& packet) override;
  Early TakeEarly(const Delivered& packet) override;
  OpenMessage FindOpenMessage() override;
  void OnPlaced(uint32_t bytes, Psn cumulative) override;
  const Response* ResponseTo(Psn psn) const override;

 private:
  const Request& request() const { return message_.request; }
  Response& response() { return outcome_.response; }
  bool succeeding() const { return outcome_.response.code == ReturnCode::kOk; }

  bool TakeShortWrite(const Delivered& packet);
  const Guarantee* TakeAny(const Delivered& packet);
  void ReadFirst(const Delivered& packet);
  // Each of these three returns whether the packet's response must be guaranteed.
  bool Open(const Delivered& packet);
  bool Step(const Delivered& packet, const Request::Part& part);
  bool Close(Psn psn, uint32_t offset);
  ReturnCode Check(bool spoiled);
  ReturnCode Apply(const Request::Part& part, Bytes payload);
  bool StillRegistered();
  bool Refuse(ReturnCode code);
  void Abandon();
  bool PlaceAhead(const Delivered& packet, const Request::Part& part) const;

  // Generations. After a refusal that the sender will recover from, what it had already sent to the
  // same resource is refused too, so that nothing overtakes the refused message.
  struct Bar {
    Psn until;  // No later packet can have been sent before the refusal was seen.
    uint8_t generation;
  };
  uint64_t BarKey() const { return uint64_t{request().initiator} << 32 | request().target; }
  bool IsBarred();
  void RaiseBar();

  const Link& link_;
  Context& context_;
  std::function<void()> on_read_;
  ReadReplies replies_;

  // The newest message.
  Inbound message_;
  bool open_ = false;
  Psn first_psn_;
  Psn psn_;  // Of the newest packet taken.
  uint32_t received_ = 0;
  Directory::Entry entry_;  // With no resource once that has heard the last of the message.
  uint64_t removals_ = 0;
  Guarantee outcome_;

  absl::flat_hash_map<uint64_t, Bar> bars_;
  Psn bars_until_ = 0;
};

}  // namespace spraynic::uet
