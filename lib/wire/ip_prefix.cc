#include "lib/wire/ip_prefix.h"

#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/base/status.h"

namespace spraynic {
namespace {

absl::uint128 AsNumber(const IpAddress& address) { return Load128(address.bytes.data()); }

IpAddress AsAddress(absl::uint128 number) {
  IpAddress address;
  Store128(address.bytes.data(), number);
  return address;
}

}  // namespace

absl::StatusOr<IpPrefix> IpPrefix::Parse(absl::string_view text) {
  const std::vector<absl::string_view> parts = absl::StrSplit(text, absl::MaxSplits('/', 1));
  ASSIGN_OR_RETURN(const IpAddress address, IpAddress::Parse(absl::StripAsciiWhitespace(parts[0])));
  const int bits = address.is_v4() ? 32 : kAddressBits;
  int length = bits;
  if (parts.size() == 2 && (!absl::SimpleAtoi(parts[1], &length) || length < 0 || length > bits)) {
    return absl::InvalidArgumentError(absl::StrCat("a prefix length is from 0 to ", bits));
  }
  return IpPrefix{address, kAddressBits - bits + length};
}

bool IpPrefix::Contains(const IpAddress& other) const {
  return other.is_v4() == address.is_v4() &&
         ((AsNumber(other) ^ AsNumber(address)) & ~BitsAfter(length)) == 0;
}

IpPrefix IpPrefix::Network() const {
  return {AsAddress(AsNumber(address) & ~BitsAfter(length)), length};
}

std::string IpPrefix::ToString() const {
  return absl::StrCat(address.ToString(), "/", written_length());
}

uint32_t IpPrefix::HostOf(const IpAddress& other) const {
  const absl::uint128 host = (AsNumber(other) & BitsAfter(length)) - 1;
  return Contains(other) && host < kNoHost ? static_cast<uint32_t>(host) : kNoHost;
}

IpAddress IpPrefix::AddressOf(uint32_t host) const {
  return AsAddress(AsNumber(Network().address) + host + 1);
}

}  // namespace spraynic
