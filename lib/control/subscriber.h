// The controller state as one NIC takes it in.
#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "absl/status/statusor.h"
#include "lib/control/store.h"
#include "lib/mrc/profiles.h"
#include "lib/nic/controller.h"
#include "lib/transport/nscc.h"

namespace spraynic::control {

// Guarded by whatever guards its NIC.
class Subscriber final : public Controller {
 public:
  Subscriber(std::shared_ptr<Store> store, int host);

  const std::shared_ptr<Store>& store() const { return store_; }

  // The host's own profile if it has one of that number, and otherwise the network's. It must be
  // ONLINE, and stays so while the pointer lives. Number 0 may be missing, and then gives null.
  absl::StatusOr<std::shared_ptr<mrc::EvProfile>> UseEvProfile(uint64_t id);
  absl::StatusOr<std::shared_ptr<const Nscc::Tuning>> UseCcProfile(uint64_t id);

  PortMask Refresh() override;

 private:
  template <typename Record>
  class Subscription;
  class EvSubscription;
  class CcSubscription;
  template <typename T>
  using InUse = std::map<uint64_t, std::weak_ptr<T>>;

  template <typename T>
  absl::StatusOr<std::shared_ptr<T>> Use(InUse<T>& in_use, uint64_t id);

  const std::shared_ptr<Store> store_;
  const int host_;
  InUse<EvSubscription> ev_profiles_;
  InUse<CcSubscription> cc_profiles_;
};

}  // namespace spraynic::control
