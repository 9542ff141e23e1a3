// What the exported calls have in common.
#pragma once

#include <rdma/rdma_cma.h>

#include <cerrno>

#include "lib/rdmacm/id.h"

namespace spraynic::rdmacm {

// The library's convention: 0, or -1 with errno set.
inline int Result(int error) {
  if (error == 0) return 0;
  errno = error;
  return -1;
}

// Runs `step(Id&)`, which gives 0 or an errno value, under the lock.
template <typename Step>
int Call(rdma_cm_id* id, Step step) {
  if (id == nullptr) return Result(EINVAL);
  return Result(Id::Of(id).service().Run([&] { return step(Id::Of(id)); }));
}

inline ibv_qp_type UsualQpType(int port_space) {
  return port_space == RDMA_PS_UDP || port_space == RDMA_PS_IPOIB ? IBV_QPT_UD : IBV_QPT_RC;
}

// With no channel, the ID is synchronous.
int CreateId(rdma_event_channel* channel, rdma_cm_id** id, void* context, rdma_port_space space,
             ibv_qp_type type);

}  // namespace spraynic::rdmacm
