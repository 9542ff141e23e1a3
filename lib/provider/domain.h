// A domain: a protection domain on the process's device, whose lock guards all that is made on it.
#pragma once

#include <rdma/fi_domain.h>

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "lib/provider/event_queue.h"
#include "lib/runtime/process_device.h"

namespace spraynic::provider {

class FiCounter;

// Nothing if there is no key.
std::optional<uint32_t> JobOf(const uint8_t* auth_key);

class FiDomain : public Object<FiDomain, fid_domain, FI_CLASS_DOMAIN> {
 public:
  FiDomain(FiFabric& fabric, const fi_info& info, ProcessDevice::Handle device);
  int Bind(fid_t other, uint64_t flags);

  const FiFabric& fabric() const { return *fabric_; }
  Domain number() const { return number_; }
  std::optional<uint32_t> job() const { return job_; }
  // Whether peers name memory by its address, rather than by its offset in the region.
  bool uses_addresses() const { return uses_addresses_; }
  // Null unless registrations are to be reported.
  FiEventQueue* registration_events() const { return registration_events_.get(); }
  // The counters that are bound to regions, by key.
  absl::flat_hash_map<uint64_t, std::shared_ptr<FiCounter>>& region_counters() {
    return region_counters_;
  }

  // In a forked child, the parent's objects refuse all work.
  bool inherited() const { return device_->inherited(); }
  Device& device() const { return device_->device(); }

  // The body of a call that needs the lock. `step` takes the Device::Access.
  template <typename Step>
  ssize_t Locked(Step step) const {
    if (inherited()) return -FI_EOPBADSTATE;
    return Guarded(
        [&]() -> ssize_t { return step(device().Lock(Device::Access::HeldPosts::kKeep)); });
  }

  // The body of a call that reads completions. `attempt` runs under the lock after the NIC has been
  // polled, again and again until it gives something other than -FI_EAGAIN or the time is up.
  // Whatever might change its mind notifies `wakeup`.
  ssize_t Await(Wakeup& wakeup, int timeout, absl::FunctionRef<ssize_t()> attempt) const;
  // One such attempt. The NIC is not polled if `enough` says so.
  ssize_t Poll(absl::FunctionRef<bool()> enough, absl::FunctionRef<ssize_t()> attempt) const;
  // The program has armed descriptors, and is about to wait on them. True if polling for a while
  // has made any of this device's readable.
  bool CatchEarly() const;

 private:
  const std::shared_ptr<FiFabric> fabric_;
  const ProcessDevice::Handle device_;
  const Domain number_;
  const std::optional<uint32_t> job_;
  const bool uses_addresses_;
  std::shared_ptr<FiEventQueue> registration_events_;
  absl::flat_hash_map<uint64_t, std::shared_ptr<FiCounter>> region_counters_;
  mutable EarlyCatch early_;
};

}  // namespace spraynic::provider
