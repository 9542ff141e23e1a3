// The sending end: starts and stops runs, and keeps their statistics. It has no thread of its own;
// traffic moves only inside Advance and Stop.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "apps/gen/channel.h"
#include "apps/gen/receiver.h"
#include "apps/gen/sender.h"

namespace spraynic::gen {

struct Statistics {
  SendTotals sent;
  ReceiveTotals received;
  uint64_t failed_requests = 0;
  uint64_t failed_runs = 0;
  uint64_t retransmits = 0;
  std::vector<spraynic_plane> planes;

  // A run can fail with no request in flight, which still counts.
  uint64_t Errors() const {
    return std::max(failed_requests, failed_runs) + received.wrong_messages;
  }
};

class Generator {
 public:
  Generator(const Device& device, Channel& channel);

  // The first and last things to say to the receiver.
  absl::Status Greet() {
    return Ask({{"request", "hello"}, {"transport", device_.transport}}).status();
  }
  absl::Status Quit() { return Ask({{"request", "quit"}}).status(); }

  const Device& device() const { return device_; }

  // Each run has new QPs.
  absl::Status Start(const Traffic& traffic);
  // Moves traffic for a millisecond. When the run ends, returns how it went.
  absl::Status Advance();
  // Ends the run, if there is one, once its requests have completed.
  absl::Status Stop();
  bool running() const { return sender_.has_value(); }

  // Makes QPs without sending on them.
  absl::Status ConnectIdle(const Traffic& traffic);
  // The QPs of the latest run, or null.
  const Endpoint* endpoint() const { return endpoint_.get(); }

  // Since the last Clear.
  Statistics Collect();
  void Clear();

 private:
  absl::StatusOr<Json> Ask(const Json& request);
  absl::Status Connect(const Traffic& traffic, uint64_t seed);
  absl::Status Tally();
  void AddFindings(const ReceiveTotals& news);
  absl::Status CheckOnPeer();
  absl::Status EndRun(absl::Status status);

  const Device& device_;
  Channel& channel_;
  absl::Status channel_status_;
  std::unique_ptr<Endpoint> endpoint_;
  std::optional<Sender> sender_;
  uint64_t completed_at_last_check_ = 0;
  Nanos next_check_ = 0;
  std::string first_wrong_in_run_;
  Statistics statistics_;
  uint64_t retransmits_at_clear_ = 0;
  std::vector<spraynic_plane> planes_at_clear_;
};

}  // namespace spraynic::gen
