#include "lib/provider/info.h"

#include <rdma/fi_errno.h>

#include <cstdlib>
#include <cstring>
#include <new>
#include <optional>

#include "lib/provider/name.h"
#include "lib/provider/offer.h"

namespace spraynic::provider {
namespace {

// fi_freeinfo frees each part with free().
template <typename T>
T* Duplicate(const T* source, size_t count = 1) {
  if (source == nullptr) return nullptr;
  void* copy = std::malloc(count * sizeof(T));
  if (copy == nullptr) throw std::bad_alloc();
  return static_cast<T*>(std::memcpy(copy, source, count * sizeof(T)));
}

void ExportName(const std::optional<EndpointAddress>& address, void*& name, size_t& size) {
  if (!address) return;
  uint8_t bytes[kNameSize];
  EncodeName(*address, bytes);
  name = Duplicate(bytes, size = kNameSize);
}

fi_info* Export(Description& offer, const Description& asked) {
  offer.ep.auth_key = Duplicate(asked.ep.auth_key, offer.ep.auth_key_size = asked.ep.auth_key_size);
  offer.domain.auth_key =
      Duplicate(asked.domain.auth_key, offer.domain.auth_key_size = asked.domain.auth_key_size);
  offer.domain.domain = asked.domain.domain;
  offer.domain.name = Duplicate(kDomainName, sizeof kDomainName);
  offer.fabric.fabric = asked.fabric.fabric;
  offer.fabric.name = Duplicate(kFabricName, sizeof kFabricName);
  offer.info.tx_attr = Duplicate(&offer.tx);
  offer.info.rx_attr = Duplicate(&offer.rx);
  offer.info.ep_attr = Duplicate(&offer.ep);
  offer.info.domain_attr = Duplicate(&offer.domain);
  offer.info.fabric_attr = Duplicate(&offer.fabric);
  return Duplicate(&offer.info);
}

}  // namespace

int GetInfo(uint32_t version, const char* node, const char* service, uint64_t flags,
            const fi_info* hints, fi_info** info) {
  // Any other flag comes from a utility provider that is looking for something to run on. ofi_rxd
  // on our datagrams would be listed ahead of our own reliable endpoints.
  if ((flags & ~(FI_SOURCE | FI_NUMERICHOST)) != 0) return -FI_ENODATA;
  const Description asked = Description::Of(hints);
  std::optional source = DecodeName(asked.info.src_addr, asked.info.src_addrlen);
  std::optional destination = DecodeName(asked.info.dest_addr, asked.info.dest_addrlen);
  if (node != nullptr || service != nullptr) {
    auto& named = (flags & FI_SOURCE) != 0 || node == nullptr ? source : destination;
    named = Resolve(node, service, (flags & FI_NUMERICHOST) != 0);
    if (!named) return -FI_ENODATA;
  }

  *info = nullptr;
  for (const fi_ep_type type : {FI_EP_DGRAM, FI_EP_RDM}) {
    std::optional<Description> offer = OfferFor(type, hints, version);
    if (!offer) continue;
    ExportName(source, offer->info.src_addr, offer->info.src_addrlen);
    ExportName(destination, offer->info.dest_addr, offer->info.dest_addrlen);
    offer->info.next = *info;
    *info = Export(*offer, asked);
  }
  return *info != nullptr ? 0 : -FI_ENODATA;
}

}  // namespace spraynic::provider
