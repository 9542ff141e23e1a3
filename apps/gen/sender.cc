#include "apps/gen/sender.h"

#include <arpa/inet.h>

#include <algorithm>
#include <limits>

#include "absl/strings/str_cat.h"
#include "lib/base/bytes.h"
#include "lib/base/clock.h"
#include "lib/base/status.h"

namespace spraynic::gen {
namespace {

// Past this, a batch saves nothing and only blurs the latency of its first messages.
constexpr uint32_t kBatchBytes = 16 << 10;

// Only the last request of a batch is signalled. Its wr_id holds, above the QP index, the length of
// the batch and the low bits of the time of posting, which wrap after 78 hours.
constexpr int kCountBits = 6;
constexpr int kTimeShift = kQpIndexBits + kCountBits;

// In the order of Op.
constexpr std::array kOpcodes = {
    IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM,  IBV_WR_SEND,
    IBV_WR_RDMA_READ,  IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_CMP_AND_SWP};

uint64_t BatchId(uint32_t qp, uint32_t count, Nanos now) {
  return static_cast<uint64_t>(now) << kTimeShift | count << kQpIndexBits | qp;
}

uint32_t BatchCount(uint64_t id) { return (id >> kQpIndexBits) & ((1 << kCountBits) - 1); }

Nanos BatchAge(uint64_t id, Nanos now) {
  return (static_cast<uint64_t>(now) - (id >> kTimeShift)) << kTimeShift >> kTimeShift;
}

// At least four batches fit the depth, so that the pipe stays full while one completes.
uint32_t BatchLength(const Traffic& traffic, uint32_t most) {
  const uint32_t by_size = kBatchBytes / std::max(traffic.MessageSize(), 1U);
  return std::clamp(std::min(traffic.InFlightLimit() / 4, by_size), 1U, most);
}

}  // namespace

Sender::Sender(const Endpoint& endpoint, uint64_t seed, SendTotals& totals)
    : endpoint_(endpoint),
      traffic_(endpoint.traffic()),
      seed_(seed),
      in_flight_limit_(traffic_.InFlightLimit()),
      credit_window_(traffic_.CreditWindow()),
      batch_(BatchLength(traffic_, kMaxBatch)),
      totals_(totals),
      flows_(traffic_.qps),
      limit_(traffic_.count > 0 ? traffic_.count : std::numeric_limits<uint64_t>::max()),
      start_(MonotonicNow()),
      end_(traffic_.seconds > 0 ? start_ + static_cast<Nanos>(traffic_.seconds * kSecond) : kNever),
      now_(start_) {
  for (ibv_send_wr& request : requests_) {
    request.opcode = kOpcodes.at(static_cast<size_t>(traffic_.OpInUse()));
  }
}

absl::Status Sender::RunUntil(Nanos deadline) {
  while (!Finished() && now_ < deadline) {
    if (now_ >= end_) Drain();
    RETURN_IF_ERROR(PostRound());
    RETURN_IF_ERROR(endpoint_.Poll([this](auto completions) { return Complete(completions); }));
  }
  return absl::OkStatus();
}

// The messages that the count and the rate let go now.
uint64_t Sender::Allowance() const {
  const uint64_t left = limit_ - posted_;
  if (traffic_.rate == 0) return left;
  const double due =
      1 + traffic_.MessagesPerSecond() * static_cast<double>(now_ - start_) / kSecond;
  const double most = static_cast<double>(flows_.size() * batch_);
  return std::min<uint64_t>(left, std::clamp(due - static_cast<double>(posted_), 0.0, most));
}

uint32_t Sender::Room(const Flow& flow) const {
  const uint32_t room = in_flight_limit_ - flow.in_flight;
  if (credit_window_ == 0) return room;
  return std::min(room, credit_window_ - (static_cast<uint32_t>(flow.posted) - flow.credited));
}

// Offers each QP one batch, starting after the last one served. A round stops at the number of
// completions that a poll can take, so that many QPs do not make their own completions wait.
absl::Status Sender::PostRound() {
  uint64_t allowance = Allowance();
  int batches = 0;
  for (size_t turn = 0; turn < flows_.size() && allowance > 0 && batches < kPollBurst; ++turn) {
    const uint32_t qp = next_qp_;
    if (++next_qp_ == flows_.size()) next_qp_ = 0;
    const uint32_t count = std::min<uint64_t>(allowance, std::min(batch_, Room(flows_[qp])));
    if (count == 0) continue;
    RETURN_IF_ERROR(PostBatch(qp, count));
    allowance -= count;
    ++batches;
  }
  return absl::OkStatus();
}

absl::Status Sender::PostBatch(uint32_t qp, uint32_t count) {
  Flow& flow = flows_[qp];
  for (uint32_t i = 0; i < count; ++i) {
    const uint64_t message = flow.posted + i;
    if (traffic_.verify) Prepare(qp, message);
    ibv_send_wr& request = requests_[i];
    endpoint_.Aim(qp, message, request, sources_[i]);
    request.wr_id = qp;
    request.next = &request + 1;
    request.send_flags = 0;
    request.imm_data = htonl(static_cast<uint32_t>(message));
  }
  ibv_send_wr& last = requests_[count - 1];
  last.wr_id = BatchId(qp, count, MonotonicNow());
  last.next = nullptr;
  last.send_flags = IBV_SEND_SIGNALED;
  flow.posted += count;
  flow.in_flight += count;
  posted_ += count;
  return endpoint_.PostSend(qp, requests_[0]);
}

// A slot that is to be fetched into gets another pattern, so that what it last held cannot pass.
void Sender::Prepare(uint32_t qp, uint64_t message) const {
  Pattern(traffic_.Fetches() ? ~seed_ : seed_, qp, message).Fill(endpoint_.Slot(qp, message));
}

// Each atomic raises its QP's word by one, and so fetches its own number.
void Sender::Inspect(uint32_t qp, uint64_t message) {
  const std::span<const uint8_t> slot = endpoint_.Slot(qp, message);
  if (!traffic_.IsAtomic()) {
    const Pattern pattern(seed_, qp, message % traffic_.Slots());
    findings_.NoteBytes(qp, message, slot.size(), pattern.Compare(slot));
  } else if (const auto fetched = LoadRaw<uint64_t>(slot.data()); fetched == message) {
    findings_.verified_bytes += slot.size();
  } else {
    findings_.wrong_bytes += slot.size();
    findings_.NoteWrong(qp, message, absl::StrCat("fetched ", fetched, " instead of its number"));
  }
}

absl::Status Sender::Complete(std::span<const ibv_wc> completions) {
  const Nanos now = MonotonicNow();
  totals_.elapsed += now - now_;
  now_ = now;
  for (const ibv_wc& completion : completions) {
    const uint32_t qp = QpIndexOf(completion);
    if (completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
      flows_[qp].credited = ntohl(completion.imm_data);
      RETURN_IF_ERROR(endpoint_.PostReceive(qp));
      continue;
    }
    const uint32_t count = BatchCount(completion.wr_id);
    Flow& flow = flows_[qp];
    for (uint32_t i = 0; traffic_.verify && traffic_.Fetches() && i < count; ++i) {
      Inspect(qp, flow.posted - flow.in_flight + i);
    }
    flow.in_flight -= count;
    completed_ += count;
    totals_.messages += count;
    totals_.bytes += uint64_t{count} * traffic_.MessageSize();
    totals_.latency.Record(BatchAge(completion.wr_id, now), count);
  }
  return absl::OkStatus();
}

}  // namespace spraynic::gen
