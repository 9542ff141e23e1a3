// The names of endpoints, as programs exchange them and as people write them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "lib/endpoint/address.h"

namespace spraynic::provider {

using endpoint::EndpointAddress;

inline constexpr size_t kNameSize = 28;

void EncodeName(const EndpointAddress& address, void* name);
// Nothing unless it is a name of this provider's.
std::optional<EndpointAddress> DecodeName(const void* name, size_t size);
// As fi_getname does it: copies what fits, and sets `*size` to kNameSize. False if that is more.
bool CopyName(const EndpointAddress& address, void* name, size_t* size);

// `node` is a host, and `service` a relative address. Either may be null.
std::optional<EndpointAddress> Resolve(const char* node, const char* service, bool numeric);

std::string ToString(const EndpointAddress& address);

}  // namespace spraynic::provider
