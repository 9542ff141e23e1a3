#include "lib/rdma/receive_queue.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace spraynic {

ReceiveQueue::ReceiveQueue(Spec spec, uint32_t number)
    : spec_(std::move(spec)),
      number_(number),
      entries_(spec_.depth),
      segments_(
          std::make_unique_for_overwrite<ibv_sge[]>(entries_.slot_count() * spec_.max_segments)) {}

absl::Status ReceiveQueue::Push(const ibv_recv_wr& request) {
  if (entries_.full()) return absl::ResourceExhaustedError("the receive queue is full");
  const auto count = static_cast<uint32_t>(request.num_sge);
  if (count > spec_.max_segments) {
    return absl::InvalidArgumentError(absl::StrCat("the request has ", request.num_sge,
                                                   " scatter-gather entries, and the limit is ",
                                                   spec_.max_segments));
  }
  std::copy_n(request.sg_list, count, SegmentsOf(entries_.end_index()));
  entries_.Push() = {request.wr_id, count};
  return absl::OkStatus();
}

ReceiveQueue::Request ReceiveQueue::Take() {
  const Request request{entries_.front().id,
                        {SegmentsOf(entries_.begin_index()), entries_.front().segment_count}};
  entries_.Pop();
  if (entries_.size() < limit_) {
    limit_ = 0;
    if (spec_.on_limit) spec_.on_limit();
  }
  return request;
}

}  // namespace spraynic
