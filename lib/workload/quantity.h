// Numbers with units, as users type them.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/strings/string_view.h"
#include "lib/base/nanos.h"

namespace spraynic::workload {

// A number that is not negative, where a final k, m or g stands for a power of `kilo`.
std::optional<double> ParseScaled(absl::string_view lower_case, double kilo);
// The same, if it comes to a whole number.
std::optional<uint64_t> ParseWhole(absl::string_view lower_case, double kilo);

// Bytes, in any letter case. As for dd, K and KiB are 1024 and kB is 1000, unless `kb` says other.
std::optional<uint64_t> ParseSize(absl::string_view text, double kb = 1000);
// What the size of a flow must be, for messages.
inline constexpr char kSizeExpected[] =
    "a whole number of bytes from 1 to 256GiB, such as 2MB or 64KiB";

// A time of at most kMaxStart, given as a number of `unit` nanoseconds.
std::optional<Nanos> ParseStart(absl::string_view text, double unit);

}  // namespace spraynic::workload
