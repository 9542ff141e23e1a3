// One end's QPs, completion queue and buffers for a run. Both ends are built alike.
#pragma once

#include <array>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "apps/gen/channel.h"
#include "apps/gen/device.h"
#include "apps/gen/traffic.h"

namespace spraynic::gen {

// Completions taken in one poll.
inline constexpr int kPollBurst = 32;

// A wr_id holds the index of its QP in this many low bits.
inline constexpr int kQpIndexBits = 10;
inline uint32_t QpIndexOf(const ibv_wc& wc) { return wc.wr_id & ((1 << kQpIndexBits) - 1); }

// Also refuses what the transport does not have.
absl::Status CheckTraffic(const Device& device, const Traffic& traffic);

class Endpoint {
 public:
  // The QPs have their receives posted already: MRC has no RNR retry to cover for a late one.
  static absl::StatusOr<std::unique_ptr<Endpoint>> Create(const Device& device,
                                                          const Traffic& traffic);

  // What the peer passes to Connect.
  Json Describe() const;
  absl::Status Connect(const Json& peer);

  const Device& device() const { return device_; }
  const Traffic& traffic() const { return traffic_; }
  ibv_qp* qp(uint32_t index) const { return qps_[index].get(); }

  // The buffer that holds a QP's message number `message`.
  std::span<uint8_t> Slot(uint32_t qp, uint64_t message) const {
    return {buffer_.get() + SlotOffset(qp, message), size_};
  }

  // Points `request` at that slot and the peer's. All of a QP's atomics act on its first.
  void Aim(uint32_t qp, uint64_t message, ibv_send_wr& request, ibv_sge& source) const {
    const size_t offset = SlotOffset(qp, message);
    source = {reinterpret_cast<uintptr_t>(buffer_.get() + offset), size_, mr_->lkey};
    request.sg_list = &source;
    request.num_sge = size_ > 0 ? 1 : 0;
    if (traffic_.IsAtomic()) {
      const uint64_t operand = traffic_.op == Op::kFetchAdd ? 1 : message;
      request.wr.atomic = {peer_buffer_ + SlotOffset(qp, 0), operand, message + 1, peer_key_};
    } else {
      request.wr.rdma = {peer_buffer_ + offset, peer_key_};
    }
  }

  absl::Status PostSend(uint32_t index, ibv_send_wr& first) const;
  // A Send lands in the slot of `message`.
  absl::Status PostReceive(uint32_t index, uint64_t message = 0) const;

  // Passes a burst of completions to `handle`, as one span. A failed one is returned as an error,
  // after those before it have been handled.
  template <typename Handler>
  absl::Status Poll(Handler handle) const {
    std::array<ibv_wc, kPollBurst> completions;
    const int count = ibv_poll_cq(cq_.get(), kPollBurst, completions.data());
    if (count < 0) return absl::InternalError("the completion queue has failed");
    size_t good = 0;
    while (std::cmp_less(good, count) && completions[good].status == IBV_WC_SUCCESS) ++good;
    absl::Status handled = handle(std::span<const ibv_wc>(completions.data(), good));
    return std::cmp_less(good, count) ? Failure(completions[good]) : handled;
  }

 private:
  struct Free {
    void operator()(uint8_t* memory) const { std::free(memory); }
  };

  Endpoint(const Device& device, const Traffic& traffic);

  size_t SlotOffset(uint32_t qp, uint64_t message) const {
    return (size_t{qp} * slots_ + (slots_ == 1 ? 0 : message % slots_)) * slot_stride_;
  }

  absl::Status RegisterBuffer();
  absl::Status AddQp();
  static absl::Status Failure(const ibv_wc& completion);

  const Device& device_;
  Traffic traffic_;
  uint32_t size_;
  uint32_t slots_;
  size_t slot_stride_;
  uint32_t first_psn_;
  std::unique_ptr<uint8_t, Free> buffer_;
  Owned<ibv_mr> mr_;
  Owned<ibv_cq> cq_;
  std::vector<Owned<ibv_qp>> qps_;
  uint64_t peer_buffer_ = 0;
  uint32_t peer_key_ = 0;
};

}  // namespace spraynic::gen
