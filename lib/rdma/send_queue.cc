#include "lib/rdma/send_queue.h"

#include <endian.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"

namespace spraynic {
namespace {

[[gnu::cold]] absl::Status OverLimit(const char* what, int64_t value, uint64_t limit) {
  return absl::InvalidArgumentError(
      absl::StrCat("the request has ", value, " ", what, ", and the limit is ", limit));
}

}  // namespace

SendQueue::SendQueue(const Spec& spec, const MemoryTable& memory, CompletionQueue& completions)
    : spec_(spec),
      memory_(memory),
      completions_(completions),
      requests_(spec.depth),
      stride_(std::max<size_t>(spec.max_segments,
                               (spec.max_inline + sizeof(ibv_sge) - 1) / sizeof(ibv_sge))),
      storage_(std::make_unique_for_overwrite<ibv_sge[]>(requests_.slot_count() * stride_)) {}

absl::Status SendQueue::Push(const ibv_send_wr& request) {
  if (requests_.full()) return absl::ResourceExhaustedError("the send queue is full");
  if (static_cast<uint32_t>(request.num_sge) > spec_.max_segments) {
    return OverLimit("scatter-gather entries", request.num_sge, spec_.max_segments);
  }
  const std::span<const ibv_sge> segments(request.sg_list, request.num_sge);
  uint64_t length = 0;
  for (const ibv_sge& segment : segments) length += segment.length;
  const bool is_inline = (request.send_flags & IBV_SEND_INLINE) != 0;
  if (length > kMaxMessageSize) return OverLimit("bytes", length, kMaxMessageSize);
  if (is_inline && length > spec_.max_inline) {
    return OverLimit("inline bytes", length, spec_.max_inline);
  }

  uint8_t* inline_data = InlineDataOf(end_index());
  ibv_sge* kept = StorageOf(end_index());
  uint8_t kept_count = 0;
  for (const ibv_sge& segment : segments) {
    if (segment.length == 0) continue;
    if (is_inline) {
      inline_data =
          std::copy_n(reinterpret_cast<const uint8_t*>(segment.addr), segment.length, inline_data);
    } else {
      kept[kept_count++] = segment;
    }
  }
  requests_.Push() = {.id = request.wr_id,
                      .remote_address = request.wr.rdma.remote_addr,
                      .rkey = request.wr.rdma.rkey,
                      .length = static_cast<uint32_t>(length),
                      .immediate = be32toh(request.imm_data),
                      .opcode = request.opcode,
                      .segment_count = kept_count,
                      .signaled = spec_.signal_all || (request.send_flags & IBV_SEND_SIGNALED) != 0,
                      .solicited = (request.send_flags & IBV_SEND_SOLICITED) != 0};
  return absl::OkStatus();
}

bool SendQueue::Readable(uint32_t index) const {
  return std::ranges::all_of(SegmentsOf(index), [this](const ibv_sge& segment) {
    return Resolve(segment, 0, segment.length) != nullptr;
  });
}

const uint8_t* SendQueue::Gather(std::span<const ibv_sge> segments, uint32_t offset,
                                 std::span<uint8_t> out) const {
  uint32_t filled = 0;
  for (const ibv_sge& segment : segments) {
    if (offset >= segment.length) {
      offset -= segment.length;
      continue;
    }
    const uint32_t size = std::min<uint32_t>(segment.length - offset, out.size() - filled);
    const uint8_t* piece = Resolve(segment, offset, size);
    if (piece == nullptr || size == out.size()) return piece;
    std::memcpy(&out[filled], piece, size);
    filled += size;
    if (filled == out.size()) break;
    offset = 0;
  }
  return out.data();
}

bool SendQueue::Complete(ibv_wc_status status) {
  const SendRequest& request = requests_.front();
  requests_.Pop();
  if (!request.signaled && status == IBV_WC_SUCCESS) return true;
  return completions_.Push({.wr_id = request.id,
                            .status = status,
                            .opcode = IBV_WC_RDMA_WRITE,
                            .byte_len = request.length,
                            .qp_num = spec_.qpn});
}

void SendQueue::Flush() {
  while (!empty()) Complete(IBV_WC_WR_FLUSH_ERR);
}

}  // namespace spraynic
