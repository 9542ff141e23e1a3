#include "lib/wire/address.h"

#include <arpa/inet.h>

#include "absl/strings/str_cat.h"

namespace spraynic {

absl::StatusOr<IpAddress> IpAddress::Parse(absl::string_view text) {
  const std::string terminated(text);
  IpAddress address;
  if (inet_pton(AF_INET6, terminated.c_str(), address.bytes.data()) == 1) return address;
  if (inet_pton(AF_INET, terminated.c_str(), address.bytes.data()) == 1) {
    return FromV4(Load32(address.bytes.data()));
  }
  return absl::InvalidArgumentError(absl::StrCat("'", text, "' is not an IPv4 or IPv6 address"));
}

std::string IpAddress::ToString() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return is_v4() ? inet_ntop(AF_INET, &bytes[12], text.data(), text.size())
                 : inet_ntop(AF_INET6, bytes.data(), text.data(), text.size());
}

}  // namespace spraynic
