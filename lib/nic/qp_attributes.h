// The rules of ibv_modify_qp for a reliable connected QP.
#pragma once

#include <infiniband/verbs.h>

#include "absl/status/statusor.h"
#include "drivers/driver.h"

namespace spraynic {

// The attributes that a QP has after `change`, or why it is not allowed.
absl::StatusOr<ibv_qp_attr> ChangedAttributes(const ibv_qp_attr& current, const ibv_qp_attr& change,
                                              int mask, const DriverInfo& link);

constexpr uint32_t BytesOf(ibv_mtu mtu) { return 128U << mtu; }

}  // namespace spraynic
