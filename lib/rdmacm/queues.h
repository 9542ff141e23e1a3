// Queues that the CM makes.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

namespace spraynic::rdmacm {

// Takes a new UD QP to RTS. Gives 0 or an errno value.
int StartDatagramQp(ibv_qp* qp, uint32_t qkey);

}  // namespace spraynic::rdmacm
