// The resources of one NIC, by their absolute and relative addresses.
#pragma once

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "lib/uet/resource.h"

namespace spraynic::uet {

class Directory {
 public:
  // Tells a resource from a later one at the same address.
  struct Entry {
    Resource* resource = nullptr;
    uint64_t serial = 0;
  };

  // AlreadyExists if either address is taken.
  absl::Status Add(Resource& resource);
  // It hears nothing more, not even of messages that it has open.
  void Remove(const Resource& resource);
  bool Has(uint32_t number) const { return entries_.contains(number); }
  // Changes with each removal, so that an entry need only be checked when it has.
  uint64_t removals() const { return removals_; }

  // The resource that the request names and whose JobID it has, or an entry with none.
  const Entry& Find(const Request& request) {
    const uint64_t key = KeyOf(request);
    if (key != latest_key_ || latest_.resource == nullptr) Recall(key);
    const bool allowed = latest_.resource != nullptr &&
                         latest_.resource->spec().job.value_or(request.job) == request.job;
    return allowed ? latest_ : kNone;
  }
  ReturnCode WhyNotFound(const Request& request) const;

 private:
  static const Entry kNone;

  static uint64_t RelativeKey(uint32_t job, uint32_t target) {
    return (uint64_t{job} + 1) << 24 | target;
  }
  static uint64_t KeyOf(const Request& request) {
    return request.Has(Request::kRelative) ? RelativeKey(request.job, request.target)
                                           : request.target;
  }
  void Recall(uint64_t key);
  void Insert(uint64_t key, const Entry& entry);
  void Erase(uint64_t key);

  absl::flat_hash_map<uint64_t, Entry> entries_;
  // How many entries share a key's job, and how many its job and PID.
  absl::flat_hash_map<uint64_t, uint32_t> jobs_;
  absl::flat_hash_map<uint64_t, uint32_t> pids_;
  uint64_t serials_ = 0;
  uint64_t removals_ = 0;
  uint64_t latest_key_ = 0;
  Entry latest_;
};

}  // namespace spraynic::uet
