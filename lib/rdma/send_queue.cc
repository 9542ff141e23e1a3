#include "lib/rdma/send_queue.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"

namespace spraynic {
namespace {

[[gnu::cold, gnu::noinline]] absl::Status OverLimit(const char* what, int64_t value,
                                                    uint64_t limit) {
  return absl::InvalidArgumentError(
      absl::StrCat("the request has ", value, " ", what, ", and the limit is ", limit));
}

[[gnu::noinline]] void CopyInline(std::span<const ibv_sge> segments, uint8_t* out) {
  for (const ibv_sge& segment : segments) {
    out = std::copy_n(reinterpret_cast<const uint8_t*>(segment.addr), segment.length, out);
  }
}

ibv_wc_opcode CompletionOpcode(ibv_wr_opcode opcode) {
  switch (opcode) {
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM:
      return IBV_WC_RDMA_WRITE;
    case IBV_WR_RDMA_READ:
      return IBV_WC_RDMA_READ;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
      return IBV_WC_COMP_SWAP;
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
      return IBV_WC_FETCH_ADD;
    case IBV_WR_ATOMIC_WRITE:
      return IBV_WC_ATOMIC_WRITE;
    case IBV_WR_BIND_MW:
      return IBV_WC_BIND_MW;
    case IBV_WR_LOCAL_INV:
      return IBV_WC_LOCAL_INV;
    default:
      return IBV_WC_SEND;
  }
}

}  // namespace

SendQueue::SendQueue(const Spec& spec, MemoryTable& memory)
    : spec_(spec),
      memory_(memory),
      requests_(spec.depth),
      takes_plain_(!spec.datagrams && spec.max_segments != 0),
      stride_(std::max<size_t>(
          {1, spec.max_segments, (spec.max_inline + sizeof(ibv_sge) - 1) / sizeof(ibv_sge)})),
      storage_(std::make_unique_for_overwrite<ibv_sge[]>(requests_.slot_count() * stride_)) {}

[[gnu::flatten]] absl::Status SendQueue::Push(const ibv_send_wr& request) {
  if (PushPlain(request)) return absl::OkStatus();
  if (requests_.full()) return absl::ResourceExhaustedError("the send queue is full");
  SendRequest& kept = requests_[requests_.end_index()];
  TakeBasics(request, kept);
  kept.waits |= IsLocal(request.opcode);
  RETURN_IF_ERROR(TakeData(request, kept));
  RETURN_IF_ERROR(TakeOperands(request, kept));
  requests_.Push();
  return absl::OkStatus();
}

absl::Status SendQueue::TakeData(const ibv_send_wr& from, SendRequest& to) {
  to.length = 0;
  to.segment_count = 0;
  if (IsLocal(from.opcode)) return absl::OkStatus();
  // The value of an atomic write is always copied, whatever the QP was made for.
  const bool atomic_write = from.opcode == IBV_WR_ATOMIC_WRITE;
  const bool is_inline = IsInline(from);
  const uint32_t max_segments = is_inline ? std::max(spec_.max_segments, 1U) : spec_.max_segments;
  if (static_cast<uint32_t>(from.num_sge) > max_segments) {
    return OverLimit("scatter-gather entries", from.num_sge, max_segments);
  }
  const std::span<const ibv_sge> segments(from.sg_list, from.num_sge);
  ibv_sge* kept = StorageOf(requests_.end_index());
  uint64_t length = 0;
  uint32_t count = 0;
  for (const ibv_sge& segment : segments) {
    length += segment.length;
    if (segment.length != 0 && !is_inline) kept[count++] = segment;
  }
  if (length > kMaxMessageSize) return OverLimit("bytes", length, kMaxMessageSize);
  if (IsAtomic(from.opcode) ? length < kAtomicSize : atomic_write && length != kAtomicSize) {
    return absl::InvalidArgumentError("an atomic operation takes 8 bytes");
  }
  if (is_inline && !atomic_write && length > spec_.max_inline) {
    return OverLimit("inline bytes", length, spec_.max_inline);
  }

  to.length = IsAtomic(from.opcode) ? kAtomicSize : length;
  to.segment_count = count;
  if (is_inline) CopyInline(segments, InlineDataOf(requests_.end_index()));
  return absl::OkStatus();
}

absl::Status SendQueue::TakeOperands(const ibv_send_wr& from, SendRequest& to) const {
  if (from.opcode == IBV_WR_SEND_WITH_INV || from.opcode == IBV_WR_LOCAL_INV) {
    to.immediate = from.invalidate_rkey;
  }
  if (spec_.datagrams) {
    if (from.wr.ud.ah == nullptr)
      return absl::InvalidArgumentError("a datagram needs an address handle");
    const ibv_global_route& route = static_cast<const AddressHandle*>(from.wr.ud.ah)->route;
    to.datagram = {route.dgid, from.wr.ud.remote_qpn, from.wr.ud.remote_qkey, route.traffic_class};
  } else if (IsAtomic(from.opcode)) {
    to.rkey = from.wr.atomic.rkey;
    to.atomic = {from.wr.atomic.compare_add, from.wr.atomic.swap};
  } else if (from.opcode == IBV_WR_BIND_MW) {
    if (from.bind_mw.mw == nullptr) return absl::InvalidArgumentError("a bind needs a window");
    const ibv_mw_bind_info& range = from.bind_mw.bind_info;
    to.binding = {.address = range.addr,
                  .length = range.length,
                  .key = (from.bind_mw.mw->rkey & ~0xffU) | (from.bind_mw.rkey & 0xff),
                  .region_key = range.mr != nullptr ? range.mr->lkey : 0,
                  .access = range.mw_access_flags};
  }
  return absl::OkStatus();
}

ibv_wc_status SendQueue::RunLocal() {
  const SendRequest& request = requests_.front();
  const bool done = request.opcode == IBV_WR_BIND_MW
                        ? memory_.Bind(request.binding, spec_.domain, spec_.qpn)
                        : memory_.Invalidate(request.immediate, spec_.domain);
  return done ? IBV_WC_SUCCESS : IBV_WC_MW_BIND_ERR;
}

bool SendQueue::Accessible(uint32_t index) const {
  const uint32_t access = FetchesData(requests_[index].opcode) ? IBV_ACCESS_LOCAL_WRITE : 0;
  return std::ranges::all_of(SegmentsOf(index), [&](const ibv_sge& segment) {
    return memory_.Resolve(segment.lkey, spec_.domain, segment.addr, segment.length, access) !=
           nullptr;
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
    if (piece == nullptr) return nullptr;
    if (size == out.size()) return memory_.Lend(piece, size, [&] { return out.data(); });
    if (!memory_.Load(&out[filled], piece, size)) return nullptr;
    filled += size;
    if (filled == out.size()) break;
    offset = 0;
  }
  return out.data();
}

bool SendQueue::Report(const SendRequest& request, ibv_wc_status status) const {
  return spec_.completions->Push({.wr_id = request.id,
                                  .status = status,
                                  .opcode = CompletionOpcode(request.opcode),
                                  .byte_len = request.length,
                                  .qp_num = spec_.qpn});
}

void SendQueue::Flush() {
  while (!empty()) Complete(IBV_WC_WR_FLUSH_ERR);
}

void SendQueue::Clear() {
  requests_.Clear();
  cursor_ = begin_index();
}

}  // namespace spraynic
