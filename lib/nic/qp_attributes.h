// The rules of ibv_modify_qp.
#pragma once

#include <infiniband/verbs.h>

#include "absl/status/statusor.h"
#include "drivers/driver.h"

namespace spraynic {

// The attributes that a QP has after `change`, or why it is not allowed.
absl::StatusOr<ibv_qp_attr> ChangedAttributes(ibv_qp_type type, const ibv_qp_attr& current,
                                              const ibv_qp_attr& change, int mask,
                                              const DriverInfo& link);

// Whether this NIC can send to that address.
absl::Status CheckAddress(const ibv_ah_attr& address, const DriverInfo& link);

}  // namespace spraynic
