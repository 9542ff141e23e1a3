// The messages of one direction of a PDC, from their first packet to their end.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <memory>
#include <utility>

#include "absl/functional/function_ref.h"
#include "lib/uet/message.h"

namespace spraynic::uet {

// Keeps no copy of any data: a packet is a function of its message and its PSN. Sources take turns,
// a message at a time.
class MessageQueue {
 public:
  // Keeps message IDs unique.
  static constexpr uint32_t kMaxMessages = 1 << 14;

  // `replies` are the data of reads, which keep the IDs that the reads had.
  explicit MessageQueue(bool replies) : replies_(replies) {}

  bool empty() const { return begin_ == end_; }
  size_t load() const { return end_ - begin_ + line_.size(); }
  size_t heap_bytes() const { return capacity_ * sizeof(Message); }
  const Message& front() const { return At(begin_); }

  void Enlist(Source& source) {
    if (std::exchange(source.in_line_, true)) return;
    source.stranded_ = false;
    line_.push_back(&source);
  }
  // The source hears nothing more. Packets of its messages that are yet to arrive come empty.
  void Withdraw(Source& source);
  void DismissAll();
  // The sources that are in line when the peer falls silent wait out the same retry time as the
  // messages in flight. If the PDC then gives up, each begins a message to fail with it.
  void StrandLine();
  void BeginStranded(Psn psn, Nanos now);
  // False if all that had messages here have withdrawn.
  bool HasSources() const;

  // Whether there may be a new packet.
  bool HasNext() const { return cutting_ || (!line_.empty() && end_ - begin_ < kMaxMessages); }
  bool has_line() const { return !line_.empty(); }
  // The packets of the newest message that are yet to be sent, if the next is numbered `psn`.
  uint32_t PacketsLeft(Psn psn) const { return cutting_ ? At(end_ - 1).last_psn - psn + 1 : 0; }

  // The message of the next new packet. Null if no source has one after all.
  Message* Next(Psn psn, Nanos now) { return cutting_ ? &At(end_ - 1) : Begin(psn, now); }
  void OnLastPacket() { cutting_ = false; }
  // After `model` has gone in one packet: up to `most` more messages, if its source is the only one
  // in line. See Source::BeginAlike.
  std::span<const Message> BeginAlike(const Message& model, uint32_t most, const uint8_t** data,
                                      TxBurst& burst);
  // Nothing more of it need be sent than an empty last packet, numbered `next`.
  void CutShort(Message& message, Psn next);
  // It will end with `code`, unless it has failed already.
  void Fail(Message& message, ReturnCode code) const;

  static Request::Part PartOf(const Message& message, Psn psn) {
    const uint32_t offset = (psn - message.first_psn) << message.mtu_bits;
    const bool last = psn == message.last_psn;
    const bool empty = message.spoiled || (last && message.cut_short);
    const int flags = (psn == message.first_psn ? Request::kFirst : 0) |
                      (last ? Request::kLast : 0) |
                      (message.spoiled ? Request::kInitiatorError : 0);
    return {static_cast<uint8_t>(flags), offset,
            empty ? 0 : std::min(message.request.length - offset, 1U << message.mtu_bits)};
  }

  // For a packet that was sent, and whose message has not ended.
  Message& Find(Psn psn);
  // Null if no message in flight has that ID.
  Message* FindById(uint16_t id) {
    const uint16_t distance = id - begin_;
    return distance < end_ - begin_ ? &At(begin_ + distance) : nullptr;
  }

  // Ends, in order, the messages whose packets all come before `settled` and that are owed no data.
  // Returns how many succeeded.
  uint32_t EndBefore(Psn settled, Nanos now);
  // Ends the rest too. One that `had_no_effect` may go again, unless one before it from the same
  // source has failed.
  void EndAll(Psn settled, Nanos now, absl::FunctionRef<bool(const Message&)> had_no_effect);

 private:
  static bool IsOver(const Message& message, Psn settled) {
    return Before(message.last_psn, settled) &&
           (message.bytes_due == 0 || message.code != ReturnCode::kOk);
  }
  Message& At(uint32_t index) { return ring_[index & (capacity_ - 1)]; }
  const Message& At(uint32_t index) const { return ring_[index & (capacity_ - 1)]; }
  Message* Begin(Psn psn, Nanos now);
  [[gnu::noinline]] void PrefetchFollowers() const;
  [[gnu::noinline]] void LeaveLine();
  [[gnu::noinline]] void GoToBack();
  [[gnu::noinline]] void Grow();
  uint32_t SuccessesInRow(Psn settled) const;
  void EndOldest(Nanos now);

  bool replies_;
  bool cutting_ = false;  // Whether the newest message has packets still to send.
  uint32_t begin_ = 0;
  uint32_t end_ = 0;
  uint32_t capacity_ = 0;
  std::unique_ptr<Message[]> ring_;
  std::deque<Source*> line_;
};

}  // namespace spraynic::uet
