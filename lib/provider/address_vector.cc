#include "lib/provider/address_vector.h"

#include <cstdio>
#include <span>

namespace spraynic::provider {
namespace {

using Av = FiAddressVector;

bool IsReachable(const std::optional<EndpointAddress>& address) {
  return address && address->ip != IpAddress() && !address->ip.is_multicast() &&
         (address->number != 0 || address->relative);
}

int InsertNames(fid_av* av, const void* names, size_t count, fi_addr_t* indices, uint64_t flags,
                void* context) {
  const auto decode = [&](size_t i) {
    return DecodeName(static_cast<const uint8_t*>(names) + i * kNameSize, kNameSize);
  };
  return Av::Of(av).Insert(decode, count, indices, flags, context);
}

// Hosts count up from `node`, and within each, relative addresses count up from `service`.
int InsertRange(fid_av* av, const char* node, size_t hosts, const char* service, size_t services,
                fi_addr_t* indices, uint64_t flags, void* context) {
  const std::optional<EndpointAddress> first = Resolve(node, service, false);
  const auto nth = [&](size_t i) -> std::optional<EndpointAddress> {
    if (!IsReachable(first) || *first->relative + i % services > endpoint::kLargestAddress) {
      return std::nullopt;
    }
    EndpointAddress address = *first;
    Store32(&address.ip.bytes[12], address.ip.low32() + i / services);
    *address.relative += i % services;
    return address;
  };
  return Av::Of(av).Insert(nth, hosts * services, indices, flags, context);
}

const char* Describe(fid_av* /*av*/, const void* name, char* text, size_t* room) {
  const std::optional<EndpointAddress> address = DecodeName(name, kNameSize);
  *room = std::snprintf(text, *room, "%s", address ? ToString(*address).c_str() : "unknown") + 1;
  return text;
}

fi_ops_av address_operations = {
    .size = sizeof(fi_ops_av),
    .insert = InsertNames,
    .insertsvc =
        [](fid_av* av, const char* node, const char* service, fi_addr_t* index, uint64_t flags,
           void* context) { return InsertRange(av, node, 1, service, 1, index, flags, context); },
    .insertsym = InsertRange,
    .remove = [](fid_av* av, fi_addr_t* indices, size_t count,
                 uint64_t /*flags*/) { return Av::Of(av).Remove(indices, count); },
    .lookup = [](fid_av* av, fi_addr_t index, void* name,
                 size_t* size) { return Av::Of(av).Lookup(index, name, size); },
    .straddr = Describe};

}  // namespace

FiAddressVector::FiAddressVector(FiDomain& domain, fi_av_attr& attributes)
    : domain_(domain.Hold()),
      shared_(attributes.name != nullptr),
      asynchronous_((attributes.flags & FI_EVENT) != 0) {
  ops = &address_operations;
  if (attributes.type == FI_AV_UNSPEC) attributes.type = FI_AV_TABLE;
}

int FiAddressVector::Start() const {
  return shared_ ? Refuse("fi_av_open", FI_ENOSYS, "an address vector cannot be shared by name")
                 : 0;
}

int FiAddressVector::Bind(fid_t other, uint64_t /*flags*/) {
  const FiEventQueue* events = FiEventQueue::As(other);
  if (events == nullptr) return -FI_EINVAL;
  events_ = events->Hold();
  return 0;
}

fi_addr_t FiAddressVector::IndexOf(const endpoint::Identity& identity) const {
  const auto found = by_identity_.lower_bound({identity, 0});
  return found != by_identity_.end() && found->first == identity ? found->second : FI_ADDR_NOTAVAIL;
}

fi_addr_t FiAddressVector::Add(const std::optional<EndpointAddress>& address) {
  if (!IsReachable(address)) return FI_ADDR_NOTAVAIL;
  const uint32_t index =
      removed_.empty() ? table_.size() : removed_.extract(removed_.begin()).value();
  (index == table_.size() ? table_.emplace_back() : table_[index]) = *address;
  by_identity_.emplace(address->identity(), index);
  return index;
}

int FiAddressVector::Insert(Source source, size_t count, fi_addr_t* indices, uint64_t flags,
                            void* context) {
  if ((flags & ~(FI_MORE | FI_SYNC_ERR)) != 0) return -FI_EBADFLAGS;
  if (asynchronous_ && events_ == nullptr) return -FI_ENOEQ;
  return domain_->Locked([&](const Device::Access& /*nic*/) -> ssize_t {
    size_t added = 0;
    for (size_t i = 0; i < count; ++i) {
      const fi_addr_t index = Add(source(i));
      const int error = index == FI_ADDR_NOTAVAIL ? FI_EINVAL : 0;
      added += static_cast<size_t>(error == 0);
      if (indices != nullptr) indices[i] = index;
      if ((flags & FI_SYNC_ERR) != 0) static_cast<int*>(context)[i] = error;
      if (asynchronous_ && error != 0) events_->PushError({&fid, context, i, error});
    }
    if (!asynchronous_) return added;
    events_->Push(FI_AV_COMPLETE, {&fid, context, added});
    return 0;
  });
}

int FiAddressVector::Remove(const fi_addr_t* indices, size_t count) {
  return domain_->Locked([&](const Device::Access& /*nic*/) {
    int result = 0;
    for (const fi_addr_t index : std::span(indices, count)) {
      if (Find(index) == nullptr) {
        result = -FI_EINVAL;
        continue;
      }
      by_identity_.erase(
          {std::exchange(table_[index], {}).identity(), static_cast<uint32_t>(index)});
      removed_.insert(index);
    }
    return result;
  });
}

int FiAddressVector::Lookup(fi_addr_t index, void* name, size_t* size) const {
  return domain_->Locked([&](const Device::Access& /*nic*/) {
    const EndpointAddress* address = Find(index);
    if (address == nullptr) return -FI_EINVAL;
    CopyName(*address, name, size);
    return 0;
  });
}

}  // namespace spraynic::provider
