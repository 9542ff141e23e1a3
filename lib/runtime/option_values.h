// Parsers for the values of device options. Letter case and surrounding spaces make no difference.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "drivers/ethdev/ethdev.h"
#include "lib/base/status.h"
#include "lib/nic/opcode_support.h"
#include "lib/transport/retry_timer.h"
#include "lib/uet/config.h"
#include "lib/wire/envelope_writer.h"
#include "lib/wire/ip.h"

namespace spraynic {

// Decimal, or hexadecimal after 0x.
absl::StatusOr<uint64_t> NumberBetween(absl::string_view text, uint64_t least, uint64_t most);

template <typename Number>
absl::Status ParseNumber(absl::string_view text, uint64_t least, uint64_t most, Number& out) {
  ASSIGN_OR_RETURN(out, NumberBetween(text, least, most));
  return absl::OkStatus();
}

absl::Status ParseSwitch(absl::string_view text, bool& out);
absl::Status ParseTransport(absl::string_view text, Transport& out);
absl::Status ParseEvMode(absl::string_view text, std::optional<EvMode>& out);
absl::Status ParseCongestion(absl::string_view text, uet::Congestion& out);
absl::Status ParseSpraying(absl::string_view text, std::optional<uet::Spraying>& out);
absl::Status ParseOrderedDelivery(absl::string_view text, uet::Delivery& out);
// udp or ip.
absl::Status ParseIpOnly(absl::string_view text, bool& out);
// NAME=VALUE,... Code points that are not named keep their values.
absl::Status ParseDscpPlan(absl::string_view text, DscpPlan& out);
// N or FIRST-LAST, with commas between them.
absl::Status ParseCores(absl::string_view text, std::vector<int>& out);
// ID[,PRIORITY]
absl::Status ParseVlan(absl::string_view text, std::optional<VlanTag>& out);
// TIMEOUT,LINEAR,EXPONENTIAL
absl::Status ParseRetryPolicy(absl::string_view text, std::optional<RetryPolicy>& out);

}  // namespace spraynic
