#include "lib/workload/quantity.h"

#include <cmath>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "lib/workload/workload.h"

namespace spraynic::workload {

using absl::string_view;

std::optional<double> ParseScaled(string_view lower_case, double kilo) {
  const size_t power =
      lower_case.empty() ? string_view::npos : string_view("kmg").find(lower_case.back());
  const bool scaled = power != string_view::npos;
  if (scaled) lower_case.remove_suffix(1);
  double value = 0;
  if (!absl::SimpleAtod(lower_case, &value)) return std::nullopt;
  if (scaled) value *= std::pow(kilo, power + 1);
  return std::isfinite(value) && value >= 0 ? std::optional(value) : std::nullopt;
}

std::optional<uint64_t> ParseWhole(string_view lower_case, double kilo) {
  const std::optional<double> value = ParseScaled(lower_case, kilo);
  // The tolerance is for such as 1.001k, whose product is not exact.
  if (!value || *value > 0x1p53 || std::abs(*value - std::round(*value)) > 1e-4) {
    return std::nullopt;
  }
  return static_cast<uint64_t>(std::round(*value));
}

std::optional<uint64_t> ParseSize(string_view text, double kb) {
  const std::string lower_case = absl::AsciiStrToLower(text);
  string_view number = lower_case;
  const bool binary = absl::ConsumeSuffix(&number, "ib") || !absl::ConsumeSuffix(&number, "b");
  return ParseWhole(number, binary ? 1024 : kb);
}

std::optional<Nanos> ParseStart(string_view text, double unit) {
  double value = 0;
  const bool valid = absl::SimpleAtod(text, &value) && value >= 0 && value * unit <= kMaxStart;
  return valid ? std::optional<Nanos>(std::llround(value * unit)) : std::nullopt;
}

}  // namespace spraynic::workload
