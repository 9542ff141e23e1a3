// Posting lists of work requests.
#include "lib/verbs/operations.h"
#include "lib/verbs/qp.h"
#include "lib/verbs/srq.h"

namespace spraynic::verbs {
namespace {

template <typename Push>
int PostReceives(const char* call, const Context& owner, ibv_recv_wr* requests,
                 ibv_recv_wr** refused, Push push) {
  absl::Status status = owner.CheckOwned();
  if (status.ok()) {
    const Device::Hold nic(owner.device());
    owner.device().OnReceivePosted(nic);
    while (requests != nullptr && (status = push(*requests)).ok()) requests = requests->next;
  }
  if (status.ok()) return 0;
  if (refused != nullptr) *refused = requests;
  return RefusePost(call, status);
}

}  // namespace

int PostSend(ibv_qp* qp, ibv_send_wr* requests, ibv_send_wr** refused) {
  const Context& owner = Context::Of(qp->context);
  if (requests == nullptr) return 0;
  const ibv_send_wr* first_refused = requests;
  const absl::Status status =
      owner.inherited() ? owner.CheckOwned()
                        : owner.device().PostSend(Qp::Of(qp).pair(), *requests, &first_refused);
  if (status.ok()) return 0;
  if (refused != nullptr) *refused = const_cast<ibv_send_wr*>(first_refused);
  return RefusePost("ibv_post_send", status);
}

int PostReceive(ibv_qp* qp, ibv_recv_wr* requests, ibv_recv_wr** refused) {
  return PostReceives(
      "ibv_post_recv", Context::Of(qp->context), requests, refused,
      [qp](const ibv_recv_wr& request) { return Qp::Of(qp).pair().PostReceive(request); });
}

int PostSharedReceive(ibv_srq* srq, ibv_recv_wr* requests, ibv_recv_wr** refused) {
  return PostReceives(
      "ibv_post_srq_recv", Context::Of(srq->context), requests, refused,
      [srq](const ibv_recv_wr& request) { return Srq::Of(srq).queue().Push(request); });
}

}  // namespace spraynic::verbs
