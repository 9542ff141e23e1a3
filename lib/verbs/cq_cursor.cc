// The extended interface of a CQ, which shows one completion at a time.
#include <cerrno>

#include "lib/verbs/cq.h"
#include "lib/verbs/operations.h"

namespace spraynic::verbs {
namespace {

Cq::Cursor& CursorOf(ibv_cq_ex* cq) { return Cq::Of(ibv_cq_ex_to_cq(cq)).cursor(); }

int NextPoll(ibv_cq_ex* cq) {
  ibv_wc& completion = CursorOf(cq).completion;
  const int count = PollCq(ibv_cq_ex_to_cq(cq), 1, &completion);
  if (count != 1) return count == 0 ? ENOENT : -count;
  cq->status = completion.status;
  cq->wr_id = completion.wr_id;
  return 0;
}

template <bool kLocks>
void EndPoll(ibv_cq_ex* cq) {
  if constexpr (kLocks) CursorOf(cq).mutex.unlock();
}

template <bool kLocks>
int StartPoll(ibv_cq_ex* cq, ibv_poll_cq_attr* request) {
  if (request->comp_mask != 0) return EINVAL;
  if constexpr (kLocks) CursorOf(cq).mutex.lock();
  const int error = NextPoll(cq);
  if (error != 0) EndPoll<kLocks>(cq);
  return error;
}

template <auto kField, typename Value>
Value Read(ibv_cq_ex* cq) {
  return CursorOf(cq).completion.*kField;
}

}  // namespace

void OfferCursor(ibv_cq_ex& cq, bool single_threaded) {
  cq.start_poll = single_threaded ? StartPoll<false> : StartPoll<true>;
  cq.next_poll = NextPoll;
  cq.end_poll = single_threaded ? EndPoll<false> : EndPoll<true>;
  cq.read_opcode = Read<&ibv_wc::opcode>;
  cq.read_vendor_err = Read<&ibv_wc::vendor_err>;
  cq.read_byte_len = Read<&ibv_wc::byte_len>;
  cq.read_imm_data = Read<&ibv_wc::imm_data>;
  cq.read_qp_num = Read<&ibv_wc::qp_num>;
  cq.read_src_qp = Read<&ibv_wc::src_qp>;
  cq.read_wc_flags = Read<&ibv_wc::wc_flags>;
  cq.read_slid = Read<&ibv_wc::slid>;
  cq.read_sl = Read<&ibv_wc::sl>;
  cq.read_dlid_path_bits = Read<&ibv_wc::dlid_path_bits>;
}

}  // namespace spraynic::verbs
