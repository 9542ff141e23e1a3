#include "lib/mrc/segmenter.h"

#include "lib/transport/verbs_rules.h"

namespace spraynic::mrc {

void Segmenter::Begin(Psn psn) {
  SendRequest& request = queue_.Begin();
  if (request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
    request.receive_number = ++immediates_begun_;
    ++immediates_in_flight_;
  }
  request.first_psn = psn;
  request.last_psn = psn + PacketCount(request.length, context_.mtu) - 1;
  begun_ = true;
}

Segmenter::WritePacket Segmenter::Find(Psn psn) const {
  const auto last_psn_of = [&](uint32_t index) { return queue_[index].last_psn; };
  return Describe(MessageWith(psn, queue_.begin_index(), cutting_, last_psn_of), psn);
}

bool Segmenter::CompleteBefore(Psn end) {
  WorkQueues& queues = context_.queues;
  const uint32_t first = queue_.begin_index();
  for (uint32_t index = first; index != cutting_ && !queues.fault; ++index) {
    const SendRequest& request = queues.send[index];
    if (!Before(request.last_psn, end)) break;
    if (request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM) --immediates_in_flight_;
    queues.CompleteSend();
  }
  context_.Count(Counter::kTxMessages, queue_.begin_index() - first);
  return queue_.begin_index() != first;
}

}  // namespace spraynic::mrc
