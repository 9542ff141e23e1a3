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

struct Traffic {
  uint32_t size = 64 << 10;
  uint32_t depth = 64;
  uint32_t qps = 1;
  double rate = 0;  // Over all QPs; 0 for no limit.
  bool rate_in_bits = false;
  bool write_imm = false;
  bool verify = false;
  uint64_t count = 0;  // Over all QPs; 0 for no limit.
  double seconds = 0;  // 0 for no limit.

  bool Bounded() const { return count > 0 || seconds > 0; }
  bool UsesImmediate() const { return write_imm || verify; }
  double MessagesPerSecond() const { return rate_in_bits ? rate / (8.0 * size) : rate; }

  // The remaining figures are for each QP. Both ends work them out alike.

  // Writes posted and not yet completed.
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
