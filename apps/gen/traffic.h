// What traffic to send, and the one table through which the command line, the prompt and the peer
// all set it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace spraynic::gen {

// MRC leaves it to the application to stay within the peer's max_wimm_inflight.
inline constexpr uint32_t kMaxImmediatesInFlight = 32;

enum class Op : uint8_t { kWrite, kWriteImm, kSend, kRead, kFetchAdd, kCmpSwap };

const char* NameOf(Op op);

struct Traffic {
  uint32_t size = 64 << 10;
  uint32_t depth = 64;
  uint32_t qps = 1;
  double rate = 0;  // Over all QPs; 0 for no limit.
  bool rate_in_bits = false;
  Op op = Op::kWrite;
  bool verify = false;
  uint64_t count = 0;  // Over all QPs; 0 for no limit.
  double seconds = 0;  // 0 for no limit.

  bool Bounded() const { return count > 0 || seconds > 0; }
  // A verified write must tell the receiver that it has come.
  Op OpInUse() const { return op == Op::kWrite && verify ? Op::kWriteImm : op; }
  bool UsesReceives() const { return OpInUse() == Op::kWriteImm || op == Op::kSend; }
  bool IsAtomic() const { return op == Op::kFetchAdd || op == Op::kCmpSwap; }
  bool Fetches() const { return op == Op::kRead || IsAtomic(); }
  uint32_t MessageSize() const { return IsAtomic() ? sizeof(uint64_t) : size; }
  double MessagesPerSecond() const { return rate_in_bits ? rate / (8.0 * MessageSize()) : rate; }

  // The remaining figures are for each QP. Both ends work them out alike.

  // Requests posted and not yet completed.
  uint32_t InFlightLimit() const;
  // Message buffers, used in rotation.
  uint32_t Slots() const;
  // Receives kept posted, and so the messages that the sender may be ahead of its credits.
  uint32_t CreditWindow() const;

  // Finds the faults that no single setting shows.
  absl::Status Check() const;
};

struct Setting {
  const char* name;
  const char* help;
  std::vector<std::string> words;  // Values that completion offers.
  absl::Status (*parse)(absl::string_view lower_case, Traffic& traffic);
  std::string (*format)(const Traffic& traffic);  // In a form that `parse` accepts.
};

std::span<const Setting> Settings();

// Ignores letter case and surrounding spaces. An error leaves `traffic` as it was.
absl::Status Set(Traffic& traffic, absl::string_view name, absl::string_view value);

}  // namespace spraynic::gen
