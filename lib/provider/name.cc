#include "lib/provider/name.h"

#include <netdb.h>
#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace spraynic::provider {
namespace {

constexpr uint32_t kMagic = 0x55455431;  // "UET1".
constexpr uint32_t kNoRelative = UINT32_MAX;
constexpr size_t kNumberField = 4, kRelativeField = 8, kIpField = 12;

std::optional<IpAddress> ResolveHost(const char* node, bool numeric) {
  const addrinfo hints{.ai_flags = numeric ? AI_NUMERICHOST : 0, .ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(node, nullptr, &hints, &found) != 0) return std::nullopt;
  const IpAddress ip =
      found->ai_family == AF_INET
          ? IpAddress::FromV4(
                ntohl(reinterpret_cast<sockaddr_in*>(found->ai_addr)->sin_addr.s_addr))
          : IpAddress::FromV6(reinterpret_cast<sockaddr_in6*>(found->ai_addr)->sin6_addr.s6_addr);
  freeaddrinfo(found);
  return ip == IpAddress::FromV4(INADDR_ANY) ? IpAddress() : ip;
}

}  // namespace

void EncodeName(const EndpointAddress& address, void* name) {
  auto* at = static_cast<uint8_t*>(name);
  Store32(at, kMagic);
  Store32(at + kNumberField, address.number);
  Store32(at + kRelativeField, address.relative.value_or(kNoRelative));
  StoreRaw(at + kIpField, address.ip);
}

std::optional<EndpointAddress> DecodeName(const void* name, size_t size) {
  const auto* at = static_cast<const uint8_t*>(name);
  if (name == nullptr || size != kNameSize || Load32(at) != kMagic) return std::nullopt;
  EndpointAddress address{IpAddress::FromV6(at + kIpField), Load32(at + kNumberField)};
  if (Load32(at + kRelativeField) != kNoRelative) address.relative = Load32(at + kRelativeField);
  if (std::max(address.number, address.relative.value_or(0)) > endpoint::kLargestAddress) {
    return std::nullopt;
  }
  return address;
}

bool CopyName(const EndpointAddress& address, void* name, size_t* size) {
  std::array<uint8_t, kNameSize> whole;
  EncodeName(address, whole.data());
  const size_t room = std::exchange(*size, kNameSize);
  std::copy_n(whole.begin(), std::min(room, kNameSize), static_cast<uint8_t*>(name));
  return room >= kNameSize;
}

std::optional<EndpointAddress> Resolve(const char* node, const char* service, bool numeric) {
  const std::optional<IpAddress> ip = node != nullptr ? ResolveHost(node, numeric) : IpAddress();
  if (!ip) return std::nullopt;
  if (service == nullptr) return EndpointAddress{*ip};
  uint32_t relative = 0;
  if (!absl::SimpleAtoi(service, &relative) || relative > endpoint::kLargestAddress) {
    return std::nullopt;
  }
  return EndpointAddress{.ip = *ip, .relative = relative};
}

std::string ToString(const EndpointAddress& address) {
  std::string text = absl::StrCat("uet://", address.ip.ToString(), "/", address.number);
  if (address.relative) absl::StrAppend(&text, "?relative=", *address.relative);
  return text;
}

}  // namespace spraynic::provider
