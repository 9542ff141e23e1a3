// Lengths of virtual time, as users type them.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/strip.h"
#include "lib/base/nanos.h"
#include "lib/base/plain_text.h"
#include "lib/workload/quantity.h"

namespace spraynic::sim {

inline constexpr char kDurationExpected[] = "a time with its unit, such as 250us or 1.5ms";

// Up to an hour. Only 0 needs no unit.
inline std::optional<Nanos> ParseDuration(absl::string_view text) {
  constexpr auto kUnits = std::to_array<std::pair<const char*, Nanos>>({{"ns", 1},
                                                                        {"us", kMicrosecond},
                                                                        {"\u00b5s", kMicrosecond},
                                                                        {"\u03bcs", kMicrosecond},
                                                                        {"ms", kMillisecond},
                                                                        {"s", kSecond}});
  const std::string lowered = PlainWord(text);
  absl::string_view number = lowered;
  for (const auto& [suffix, unit] : kUnits) {
    if (absl::ConsumeSuffix(&number, suffix)) return workload::ParseStart(number, unit);
  }
  return number == "0" ? std::optional<Nanos>(0) : std::nullopt;
}

}  // namespace spraynic::sim
