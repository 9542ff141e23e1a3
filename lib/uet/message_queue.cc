#include "lib/uet/message_queue.h"

#include <utility>

#include "absl/container/flat_hash_set.h"
#include "lib/base/prefetch.h"
#include "lib/transport/verbs_rules.h"
#include "lib/wire/uet_ses.h"

namespace spraynic::uet {
namespace {

// In a longer line, a source's state has left the cache by its turn.
constexpr size_t kLongLine = 64;

uint32_t BytesFetchedBy(const Request& request) {
  if (request.opcode == Opcode::kRead) return request.length;
  return request.opcode == Opcode::kFetchingAtomic ? SizeOf(request.atomic_type) : 0;
}

}  // namespace

void MessageQueue::PrefetchFollowers() const {
  constexpr size_t kSourceBytes = 256;  // About the size of a QP's flow.
  Prefetch(line_[3], kSourceBytes);
  line_[2]->PrefetchQueue();
  line_[1]->PrefetchNext();
}

void MessageQueue::LeaveLine() {
  line_.front()->in_line_ = false;
  line_.pop_front();
}

void MessageQueue::GoToBack() {
  line_.push_back(line_.front());
  line_.pop_front();
}

Message* MessageQueue::Begin(Psn psn, Nanos now) {
  while (!line_.empty() && (line_.front()->halted_ || !line_.front()->HasNext())) LeaveLine();
  if (line_.empty()) return nullptr;
  if (end_ - begin_ == capacity_) Grow();
  if (line_.size() > kLongLine) [[unlikely]]
    PrefetchFollowers();

  Source& source = *line_.front();
  Message& message = At(end_);
  message.request = {};
  message.spoiled = message.doubtful = false;
  source.Begin(message);
  ++source.in_flight_;
  const Request& request = message.request;
  if (!replies_) message.request.message_id = end_;
  ++end_;
  cutting_ = true;

  const bool one_packet = message.spoiled || request.opcode == Opcode::kReadyToRestart;
  message.code = ReturnCode::kOk;
  message.overflow = message.cut_short = false;
  message.next_generation = request.generation;
  message.accepted = request.length;
  message.source = &source;
  message.first_psn = psn;
  message.last_psn =
      one_packet ? psn : psn + PacketCount(request.length, 1U << message.mtu_bits) - 1;
  message.bytes_due = replies_ ? 0 : BytesFetchedBy(request);
  message.begun_at = now;
  if (message.spoiled) Fail(message, ReturnCode::kInitiatorError);

  if (!source.HasNext()) {
    LeaveLine();
  } else if (line_.back() != &source) {
    GoToBack();
  }
  return &message;
}

std::span<const Message> MessageQueue::BeginAlike(const Message& model, uint32_t most,
                                                  const uint8_t** data, TxBurst& burst) {
  Source& source = *model.source;
  if (line_.size() != 1 || line_.front() != &source) return {};
  const uint32_t to_wrap = capacity_ - (end_ & (capacity_ - 1));
  std::span<Message> begun(&At(end_), std::min({most, to_wrap, capacity_ - (end_ - begin_)}));
  begun = begun.first(source.BeginAlike(model, begun, data, burst));
  Psn psn = model.last_psn;
  uint32_t id = std::exchange(end_, end_ + begun.size());
  for (Message& message : begun) {
    message.request.message_id = id++;
    message.first_psn = message.last_psn = ++psn;
  }
  source.in_flight_ += begun.size();
  if (!source.HasNext()) LeaveLine();
  return begun;
}

void MessageQueue::Grow() {
  const uint32_t capacity = std::max(2 * capacity_, 1U);
  auto grown = std::make_unique<Message[]>(capacity);
  for (uint32_t index = begin_; index != end_; ++index) grown[index & (capacity - 1)] = At(index);
  ring_ = std::move(grown);
  capacity_ = capacity;
}

void MessageQueue::Withdraw(Source& source) {
  if (std::exchange(source.in_line_, false)) std::erase(line_, &source);
  for (uint32_t index = begin_; source.in_flight_ != 0; ++index) {
    Message& message = At(index);
    if (message.source != &source) continue;
    message.source = nullptr;
    message.spoiled = true;
    --source.in_flight_;
  }
}

void MessageQueue::DismissAll() {
  while (!line_.empty()) {
    Source& source = *line_.front();
    LeaveLine();
    source.OnDismissed();
  }
}

void MessageQueue::StrandLine() {
  for (Source* source : line_) source->stranded_ = true;
}

void MessageQueue::BeginStranded(Psn psn, Nanos now) {
  // Either way, the first in line leaves it or goes to its back.
  for (size_t left = line_.size(); left != 0; --left) {
    Source* source = line_.front();
    if (source->stranded_ && source->in_flight_ == 0 && !source->halted_ && source->HasNext()) {
      Begin(psn, now);
    } else {
      GoToBack();
    }
  }
}

bool MessageQueue::HasSources() const {
  for (uint32_t index = begin_; index != end_; ++index) {
    if (At(index).source != nullptr) return true;
  }
  return has_line();
}

void MessageQueue::CutShort(Message& message, Psn next) {
  if (!cutting_ || &message != &At(end_ - 1)) return;
  message.last_psn = next;
  message.cut_short = true;
}

void MessageQueue::Fail(Message& message, ReturnCode code) const {
  if (message.code == ReturnCode::kOk) message.code = code;
  if (message.source != nullptr && !replies_) message.source->halted_ = true;
}

Message& MessageQueue::Find(Psn psn) {
  return At(MessageWith(psn, begin_, end_ - 1, [&](uint32_t index) { return At(index).last_psn; }));
}

void MessageQueue::EndOldest(Nanos now) {
  const Message& message = At(begin_++);
  if (message.source == nullptr) return;
  --message.source->in_flight_;
  message.source->OnEnd(message, now);
}

// Of the oldest messages, from one source.
uint32_t MessageQueue::SuccessesInRow(Psn settled) const {
  const Source* source = front().source;
  uint32_t index = begin_;
  for (; index != end_; ++index) {
    const Message& message = At(index);
    if (message.source != source || message.code != ReturnCode::kOk || !IsOver(message, settled))
      break;
  }
  return index - begin_;
}

uint32_t MessageQueue::EndBefore(Psn settled, Nanos now) {
  uint32_t succeeded = 0;
  while (!empty() && IsOver(front(), settled)) {
    const uint32_t count = SuccessesInRow(settled);
    succeeded += count;
    if (Source* source = front().source;
        count > 1 && source != nullptr && source->OnSuccesses(front(), count)) {
      source->in_flight_ -= count;
      begin_ += count;
    } else {
      for (uint32_t left = std::max(count, 1U); left != 0; --left) EndOldest(now);
    }
  }
  return succeeded;
}

void MessageQueue::EndAll(Psn settled, Nanos now,
                          absl::FunctionRef<bool(const Message&)> had_no_effect) {
  cutting_ = false;
  absl::flat_hash_set<const Source*> failed;
  while (!empty()) {
    if (Message& message = At(begin_); !IsOver(message, settled)) {
      if (!had_no_effect(message)) failed.insert(message.source);
      Fail(message, failed.contains(message.source) ? ReturnCode::kUndeliverable
                                                    : ReturnCode::kBadGeneration);
    }
    EndOldest(now);
  }
  DismissAll();
}

}  // namespace spraynic::uet
