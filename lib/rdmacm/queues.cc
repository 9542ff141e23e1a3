// The QP and SRQ of an ID, with the CQs that the program left to the library.
#include "lib/rdmacm/queues.h"

#include <rdma/rdma_verbs.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "lib/rdmacm/calls.h"

namespace spraynic::rdmacm {
namespace {

// The helpers of rdma_verbs.h expect a channel, and the ID as the CQ's context.
int EnsureCq(rdma_cm_id& id, uint32_t size, ibv_comp_channel*& channel, ibv_cq*& cq) {
  if (cq != nullptr || size == 0) return 0;
  channel = ibv_create_comp_channel(id.verbs);
  if (channel != nullptr) cq = ibv_create_cq(id.verbs, size, &id, channel, 0);
  return cq == nullptr ? errno : 0;
}

void DestroyUnusedCqs(rdma_cm_id& id) {
  if (id.qp != nullptr || (id.qp_type == IBV_QPT_XRC_RECV && id.srq != nullptr)) return;
  for (ibv_cq** cq : {&id.recv_cq, &id.send_cq}) {
    if (*cq != nullptr) ibv_destroy_cq(std::exchange(*cq, nullptr));
  }
  for (ibv_comp_channel** channel : {&id.recv_cq_channel, &id.send_cq_channel}) {
    if (*channel != nullptr) ibv_destroy_comp_channel(std::exchange(*channel, nullptr));
  }
}

// Puts `fallback()` in a field that the program did not fill.
template <typename T, typename Fallback>
bool Default(uint32_t& comp_mask, uint32_t bit, T*& field, Fallback fallback) {
  if ((comp_mask & bit) == 0 || field == nullptr) field = fallback();
  comp_mask |= bit;
  return field != nullptr;
}

int ChooseCq(rdma_cm_id& id, uint32_t size, ibv_comp_channel*& channel, ibv_cq*& own,
             ibv_cq*& chosen) {
  if (chosen != nullptr) return own == nullptr || own == chosen ? 0 : EINVAL;
  const int error = EnsureCq(id, size, channel, own);
  chosen = own;
  return error;
}

int CreateQp(Id& id, ibv_qp_init_attr_ex& request) {
  if (id.verbs == nullptr || id.qp != nullptr) return EINVAL;
  Default(request.comp_mask, IBV_QP_INIT_ATTR_PD, request.pd, [&] { return id.pd; });
  if (request.pd->context != id.verbs) return EINVAL;
  if (id.qp_type == IBV_QPT_XRC_RECV &&
      !Default(request.comp_mask, IBV_QP_INIT_ATTR_XRCD, request.xrcd,
               [&] { return id.service().SharedXrcd(); })) {
    return errno;
  }
  if (request.srq == nullptr) request.srq = id.srq;

  const absl::Cleanup tidy = [&] { DestroyUnusedCqs(id); };
  const ibv_qp_cap& cap = request.cap;
  int error = ChooseCq(id, cap.max_send_wr, id.send_cq_channel, id.send_cq, request.send_cq);
  if (error == 0) {
    error = ChooseCq(id, cap.max_recv_wr, id.recv_cq_channel, id.recv_cq, request.recv_cq);
  }
  if (error != 0) return error;
  ibv_qp* qp = ibv_create_qp_ex(id.verbs, &request);
  if (qp == nullptr) return errno;
  error = id.datagram() ? StartDatagramQp(qp, RDMA_UDP_QKEY) : id.MoveQp(qp, IBV_QPS_INIT);
  if (error != 0) {
    ibv_destroy_qp(qp);
    return error;
  }
  id.pd = request.pd;
  id.qp = qp;
  return 0;
}

int CreateSrq(Id& id, ibv_srq_init_attr_ex& request) {
  uint32_t& mask = request.comp_mask;
  if (id.verbs == nullptr || id.srq != nullptr || (mask & IBV_SRQ_INIT_ATTR_TYPE) == 0) {
    return EINVAL;
  }
  Default(mask, IBV_SRQ_INIT_ATTR_PD, request.pd, [&] { return id.pd; });
  const absl::Cleanup tidy = [&] { DestroyUnusedCqs(id); };
  const auto own_cq = [&] {
    errno = EnsureCq(id, std::max(request.attr.max_wr, 1U), id.recv_cq_channel, id.recv_cq);
    return id.recv_cq;
  };
  if (request.srq_type == IBV_SRQT_XRC &&
      !(Default(mask, IBV_SRQ_INIT_ATTR_XRCD, request.xrcd,
                [&] { return id.service().SharedXrcd(); }) &&
        Default(mask, IBV_SRQ_INIT_ATTR_CQ, request.cq, own_cq))) {
    return errno;
  }
  id.srq = ibv_create_srq_ex(id.verbs, &request);
  return id.srq == nullptr ? errno : 0;
}

// Destroying waits for the program to acknowledge events, so only the ID is changed under the lock.
template <typename Queue>
void Destroy(rdma_cm_id* id, Queue* rdma_cm_id::* member, int (*destroy)(Queue*)) {
  if (id == nullptr || Id::Of(id).service().inherited()) return;
  Queue* queue = nullptr;
  Call(id, [&](Id& self) {
    queue = std::exchange(self.*member, nullptr);
    return 0;
  });
  if (queue != nullptr) destroy(queue);
  DestroyUnusedCqs(*id);
}

// An extended request begins with the plain one.
template <typename Plain, typename Extended>
int CreateFromPlain(rdma_cm_id* id, Plain* plain, Extended extended,
                    int (*create)(rdma_cm_id*, Extended*), size_t shared_size) {
  if (plain == nullptr) return Result(EINVAL);
  std::memcpy(&extended, plain, shared_size);
  const int result = create(id, &extended);
  std::memcpy(plain, &extended, shared_size);
  return result;
}

}  // namespace

int StartDatagramQp(ibv_qp* qp, uint32_t qkey) {
  constexpr std::pair<ibv_qp_state, int> kSteps[] = {
      {IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY},
      {IBV_QPS_RTR, 0},
      {IBV_QPS_RTS, IBV_QP_SQ_PSN}};
  for (const auto& [state, mask] : kSteps) {
    ibv_qp_attr attributes{.qp_state = state, .qkey = qkey, .port_num = kPort};
    if (const int error = ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask)) return error;
  }
  return 0;
}

extern "C" {

int rdma_create_qp_ex(rdma_cm_id* id, ibv_qp_init_attr_ex* qp_init_attr) {
  return Call(id, [&](Id& self) {
    return qp_init_attr == nullptr ? EINVAL : CreateQp(self, *qp_init_attr);
  });
}

int rdma_create_qp(rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  return CreateFromPlain(id, qp_init_attr,
                         ibv_qp_init_attr_ex{.comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd},
                         rdma_create_qp_ex, offsetof(ibv_qp_init_attr_ex, comp_mask));
}

void rdma_destroy_qp(rdma_cm_id* id) { Destroy(id, &rdma_cm_id::qp, ibv_destroy_qp); }

int rdma_create_srq_ex(rdma_cm_id* id, ibv_srq_init_attr_ex* attr) {
  return Call(id, [&](Id& self) { return attr == nullptr ? EINVAL : CreateSrq(self, *attr); });
}

int rdma_create_srq(rdma_cm_id* id, ibv_pd* pd, ibv_srq_init_attr* attr) {
  const bool xrc = id != nullptr && id->qp_type == IBV_QPT_XRC_RECV;
  const ibv_srq_init_attr_ex extended{.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
                                      .srq_type = xrc ? IBV_SRQT_XRC : IBV_SRQT_BASIC,
                                      .pd = pd};
  return CreateFromPlain(id, attr, extended, rdma_create_srq_ex,
                         offsetof(ibv_srq_init_attr_ex, comp_mask));
}

void rdma_destroy_srq(rdma_cm_id* id) { Destroy(id, &rdma_cm_id::srq, ibv_destroy_srq); }

}  // extern "C"

}  // namespace spraynic::rdmacm
