// A controller's profiles, as the QPs of one NIC see them (§11.2). They change only between polls.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "lib/transport/ev_set.h"
#include "lib/transport/path_table.h"

namespace spraynic::mrc {

class EvProfile {
 public:
  virtual ~EvProfile() = default;

  // One QP has begun or ceased to assume that an EV is bad.
  virtual void OnHealthChange(uint16_t number, bool bad) = 0;

  std::optional<EvMode> mode;  // Unset leaves the NIC's own.
  uint32_t min_active = 0;
  std::shared_ptr<const PathTable> table;
};

// Keeps the EV set of one QP in step with a profile, and the profile informed of its health.
class EvFollower final : public EvSet::Observer {
 public:
  // Both outlive it.
  EvFollower(EvProfile& profile, EvSet& evs, uint64_t seed);
  EvFollower(const EvFollower&) = delete;
  EvFollower& operator=(const EvFollower&) = delete;
  ~EvFollower() override { ForgetHealth(); }

  // Adopts the profile's present table. EVs that it leaves alone keep their state.
  void Follow();

 private:
  void OnHealthChange(Ev ev, bool bad) override;
  void ForgetHealth();

  EvProfile& profile_;
  EvSet& evs_;
  uint64_t seed_;
  std::shared_ptr<const PathTable> table_;
};

}  // namespace spraynic::mrc
