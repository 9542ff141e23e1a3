#include "apps/switch/values.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "lib/base/invalid.h"
#include "lib/base/status.h"
#include "lib/fabric/settings.h"
#include "lib/neighbor/next_hops.h"

namespace spraynic::standalone {

std::vector<std::string> SplitList(absl::string_view text) {
  std::vector<std::string> items = absl::StrSplit(text, ',', absl::SkipWhitespace());
  for (std::string& item : items) absl::StripAsciiWhitespace(&item);
  return items;
}

absl::StatusOr<uint32_t> ParseWhole(absl::string_view text, uint32_t least, uint32_t most) {
  uint32_t value = 0;
  if (absl::SimpleAtoi(text, &value) && value >= least && value <= most) return value;
  return Invalid("'", text, "' is not a whole number from ", least, " to ", most);
}

absl::StatusOr<double> ParseReal(absl::string_view text, double least, double most) {
  double value = 0;
  if (absl::SimpleAtod(text, &value) && value >= least && value <= most) return value;
  return Invalid("'", text, "' is not a number from ", least, " to ", most);
}

absl::StatusOr<bool> ParseFlag(absl::string_view text) {
  if (const std::optional<bool> on = ParseOnOrOff(text)) return *on;
  return Invalid("'", text, "' is neither on nor off");
}

absl::StatusOr<std::vector<IpPrefix>> ParsePrefixes(absl::string_view text) {
  std::vector<IpPrefix> prefixes;
  for (const std::string& item : SplitList(text)) {
    ASSIGN_OR_RETURN(const IpPrefix prefix, IpPrefix::Parse(item));
    const auto is_v4 = [](const IpPrefix& each) { return each.address.is_v4(); };
    prefixes.insert(is_v4(prefix) ? std::ranges::partition_point(prefixes, is_v4) : prefixes.end(),
                    prefix);
  }
  return prefixes;
}

absl::StatusOr<std::vector<IpPrefix>> ParseAddresses(absl::string_view text) {
  ASSIGN_OR_RETURN(std::vector<IpPrefix> addresses, ParsePrefixes(text));
  for (const IpPrefix& each : addresses) {
    if (neighbor::IsUnicast(each.address)) continue;
    return Invalid(each.address.ToString(), " is not the address of one host");
  }
  return addresses;
}

absl::Status CheckOneOfEachFamily(const std::vector<IpPrefix>& prefixes) {
  const bool both =
      prefixes.size() == 2 && prefixes[0].address.is_v4() != prefixes[1].address.is_v4();
  return prefixes.size() == 1 || both ? absl::OkStatus()
                                      : Invalid("give one IPv4 value, one IPv6 value, or both");
}

}  // namespace spraynic::standalone
