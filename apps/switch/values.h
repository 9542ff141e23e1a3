// The kinds of value that a switch's options and sections share.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "lib/wire/ip_prefix.h"

namespace spraynic::standalone {

std::vector<std::string> SplitList(absl::string_view text);
absl::StatusOr<uint32_t> ParseWhole(absl::string_view text, uint32_t least, uint32_t most);
absl::StatusOr<double> ParseReal(absl::string_view text, double least, double most);
absl::StatusOr<bool> ParseFlag(absl::string_view text);
// IPv4 first.
absl::StatusOr<std::vector<IpPrefix>> ParsePrefixes(absl::string_view text);
absl::StatusOr<std::vector<IpPrefix>> ParseAddresses(absl::string_view text);
absl::Status CheckOneOfEachFamily(const std::vector<IpPrefix>& prefixes);

}  // namespace spraynic::standalone
