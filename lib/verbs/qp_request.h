// From what a program asks of a new QP to what the NIC needs.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

#include "absl/status/statusor.h"
#include "lib/nic/queue_pair.h"

namespace spraynic::verbs {

// `given`, checked, with zero in each field that its comp_mask or its type of QP leaves out.
absl::StatusOr<ibv_qp_init_attr_ex> CleanRequest(const ibv_context* context,
                                                 const ibv_qp_init_attr_ex& given);

QpSpec SpecOf(const ibv_qp_init_attr_ex& clean);

// Unimplemented unless `opcodes` has every operation in `send_ops_flags`.
absl::Status CheckSendOperations(uint64_t send_ops_flags, const OpcodeSupport& opcodes);

}  // namespace spraynic::verbs
