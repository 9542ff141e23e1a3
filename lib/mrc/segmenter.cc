#include "lib/mrc/segmenter.h"

#include "lib/transport/connection.h"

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
  uint32_t index = queue_.begin_index();
  for (uint32_t count = cutting_ - index; count != 0;) {
    const uint32_t half = count / 2;
    const bool beyond = Before(queue_[index + half].last_psn, psn);
    index += beyond ? half + 1 : 0;
    count = beyond ? count - half - 1 : half;
  }
  return Describe(index, psn);
}

bool Segmenter::CompleteBefore(Psn end) {
  const uint32_t first = queue_.begin_index();
  while (AwaitsAck() && !context_.queues.fault) {
    const SendRequest& request = queue_[queue_.begin_index()];
    if (!Before(request.last_psn, end)) break;
    if (request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM) --immediates_in_flight_;
    context_.queues.CompleteSend();
  }
  context_.Count(Counter::kTxMessages, queue_.begin_index() - first);
  return queue_.begin_index() != first;
}

}  // namespace spraynic::mrc
