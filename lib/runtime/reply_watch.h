// Whether a poll that has completed a request should stay for the peer's reply.
#pragma once

#include <cstdint>
#include <utility>

namespace spraynic {

// A program that takes its completion and then spins on memory for the reply leaves that reply to
// the helper, whose waking costs many round trips. When the helper has seen this happen, the poll
// stays a little longer and places the reply itself, for as long as that keeps paying.
class ReplyWatch {
 public:
  // A request was posted, `alone` in its queue, when so many `messages` had been received.
  void OnPosted(bool alone, uint64_t messages) {
    asked_ = alone;
    messages_at_post_ = messages;
  }
  // A program that posts receives will poll for what its peers send.
  void OnReceivePosted() { credit_ = 0; }
  // The program has taken completions. True if the poll is to stay.
  bool OnCompletions() { return std::exchange(asked_, false) && credit_ != 0; }
  bool HasReply(uint64_t messages) const { return messages != messages_at_post_; }

  // By the helper while the program was running, or by a poll that stayed.
  void OnReplyPlaced() { credit_ = kMostStaysInVain; }
  void OnStayedInVain() { --credit_; }

 private:
  static constexpr int kMostStaysInVain = 4;

  bool asked_ = false;
  int credit_ = 0;
  uint64_t messages_at_post_ = 0;
};

}  // namespace spraynic
