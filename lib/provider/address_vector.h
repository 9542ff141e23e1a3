// Address vectors. An entry is only an address: nothing else exists for a peer until it is used.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <utility>

#include "absl/container/btree_set.h"
#include "lib/provider/domain.h"
#include "lib/provider/name.h"

namespace spraynic::provider {

// A map is a table too.
class FiAddressVector : public Object<FiAddressVector, fid_av, FI_CLASS_AV> {
 public:
  using Source = absl::FunctionRef<std::optional<EndpointAddress>(size_t index)>;

  FiAddressVector(FiDomain& domain, fi_av_attr& attributes);
  int Start() const;
  int Bind(fid_t other, uint64_t flags);
  const FiDomain& domain() const { return *domain_; }

  // These two need the lock. Null, or FI_ADDR_NOTAVAIL, if there is no such entry.
  const EndpointAddress* Find(fi_addr_t index) const {
    return index < table_.size() && table_[index].ip != IpAddress() ? &table_[index] : nullptr;
  }
  fi_addr_t IndexOf(const endpoint::Identity& identity) const;

  // `source` gives nothing for a bad address.
  int Insert(Source source, size_t count, fi_addr_t* indices, uint64_t flags, void* context);
  int Remove(const fi_addr_t* indices, size_t count);
  int Lookup(fi_addr_t index, void* name, size_t* size) const;

 private:
  fi_addr_t Add(const std::optional<EndpointAddress>& address);

  const std::shared_ptr<FiDomain> domain_;
  const bool shared_;
  const bool asynchronous_;
  std::shared_ptr<FiEventQueue> events_;
  std::deque<EndpointAddress> table_;  // With no IP address where one was removed.
  absl::btree_set<uint32_t> removed_;
  absl::btree_set<std::pair<endpoint::Identity, uint32_t>> by_identity_;
};

}  // namespace spraynic::provider
