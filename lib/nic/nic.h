// The NIC: QPs and memory on one side, a driver on the other.
#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "drivers/driver.h"
#include "lib/base/counters.h"
#include "lib/base/random.h"
#include "lib/mrc/endpoint.h"
#include "lib/nic/controller.h"
#include "lib/nic/pace.h"
#include "lib/nic/queue_pair.h"
#include "lib/rdma/memory_table.h"
#include "lib/transport/rx_burst.h"
#include "lib/transport/scheduler.h"
#include "lib/uet/config.h"

namespace spraynic {

struct NicConfig {
  WireConfig wire;
  Transport transport = Transport::kUet;  // For RC QPs that name none.
  mrc::ConnectionConfig mrc;
  uet::Config uet;
  size_t reorder_memory = 64 << 20;
  uint64_t seed = 0;                     // For QP numbers and path order.
  std::function<uint32_t()> key_source;  // See MemoryTable.
  Controller* controller = nullptr;      // If there is one, it outlives the NIC.
};

// Has no thread, lock or clock: it acts only inside Poll and Transmit, at the time it is told.
// Errors use InvalidArgument for EINVAL, ResourceExhausted for ENOMEM, Unimplemented for
// EOPNOTSUPP and FailedPrecondition for EBUSY.
class Nic {
 public:
  static constexpr size_t kMaxSharedQueues = 1 << 16;
  static constexpr size_t kMaxGroups = 1 << 12;
  static constexpr size_t kMaxQpsPerGroup = 256;

  Nic(Driver& driver, NicConfig config, Counters& counters);
  Nic(const Nic&) = delete;
  Nic& operator=(const Nic&) = delete;
  ~Nic();

  const DriverInfo& link() const { return node_.link; }
  Driver& driver() { return driver_; }
  const Counters& counters() const { return node_.counters; }
  const mrc::ConnectionConfig& mrc_defaults() const { return mrc_defaults_; }
  Transport transport() const { return transport_; }
  size_t max_qps() const { return std::min<size_t>(link().last_qpn - link().first_qpn, 1 << 18); }
  PortMask live_ports() const { return node_.live_ports; }
  PortMask disabled_ports() const { return disabled_ports_; }
  // Whether the controller has left no port enabled.
  bool Disabled(Nanos now);
  // The largest path MTU that fits the port, whatever the address family.
  ibv_mtu MaxPathMtu();

  MemoryTable& memory() { return memory_; }
  mrc::Endpoint& endpoint() { return endpoint_; }
  uet::Engine& uet() { return *uet_; }
  // A number that no QP or UET resource has. ResourceExhausted at the limit.
  absl::StatusOr<uint32_t> FreeNumber();

  absl::StatusOr<QueuePair*> CreateQp(QpSpec spec);
  void DestroyQp(QueuePair& qp);
  std::vector<uint32_t> QpNumbers() const;
  // Null if there is none.
  const QueuePair* FindQp(uint32_t qpn) const;
  absl::Status ModifyQp(QueuePair& qp, const ibv_qp_attr& change, int mask);

  // Queues a list of requests, to be sent by Transmit or Poll. On an error `*refused` is the first
  // that was not queued; with `all_or_none`, those before it are taken back.
  absl::Status PostSend(QueuePair& qp, const ibv_send_wr& requests,
                        const ibv_send_wr** refused = nullptr, bool all_or_none = false);
  // The same, and quicker, for one request and not the rest of its list. See SendQueue::PushPlain.
  bool PostPlainSend(QueuePair& qp, const ibv_send_wr& request) {
    if (!qp.PostPlainSend(request)) return false;
    if (qp.OfferRequests()) scheduler_.Update(*qp.connection());
    return true;
  }

  // An SRQ. It outlives the QPs that were made with it.
  absl::StatusOr<ReceiveQueue*> CreateSharedQueue(ReceiveQueue::Spec spec);
  void DestroySharedQueue(ReceiveQueue& queue);

  // For UD QPs. Attaching twice is the same as once.
  absl::Status AttachToGroup(QueuePair& qp, const IpAddress& group);
  absl::Status DetachFromGroup(QueuePair& qp, const IpAddress& group);

  // With kCompletions, a Poll that ends a message while lone packets go among bulk traffic returns
  // without sending data. No two in a row do.
  enum class First : uint8_t { kSending, kCompletions };
  // Takes a burst of frames, runs the timers that are due, and sends. True if any frame moved.
  bool Poll(Nanos now, First first = First::kSending);
  // Whether the last Poll may have left frames unread.
  bool has_backlog() const { return has_backlog_; }
  // Whether it sent less than it could only so as to learn of losses sooner.
  bool paused_for_answers() const { return paused_for_answers_; }
  // Only sends.
  bool Transmit(Nanos now) { return Transmit(now, Budget()); }

  // Sends the last words of a NIC that is about to be destroyed.
  void TakeLeave(Nanos now);
  // When Poll is next needed if no frame arrives. May be in the past.
  Nanos deadline() const;

 private:
  // No turn begins once either is spent.
  struct Budget {
    uint32_t packets = 64;
    uint32_t asks = UINT32_MAX;  // For an answer: each turn, control packet or resend is one.
  };

  bool Transmit(Nanos now, Budget budget);
  void FollowController(Nanos now) {
    if (controller_ != nullptr && controller_->TakeChange()) [[unlikely]]
      ApplyControl(now);
  }
  void ApplyControl(Nanos now);
  void WatchPorts(Nanos now);
  size_t Receive(Nanos now);
  void PrefetchQps(std::span<const RxFrame> frames);
  // Each returns the counter of a frame that it drops, or kTaken.
  static constexpr Counter kTaken = Counter::kCount;
  void Dispatch(std::span<const RxFrame> frames, Nanos now);
  Counter DispatchNext(RxBurst& burst, Nanos now);
  Counter DispatchMrc(RxBurst& burst, Nanos now);
  Counter DispatchRoce(RxBurst& burst, Nanos now);
  Counter DeliverRoce(uint32_t qpn, RxBurst& burst, Nanos now);
  QueuePair* Touch(uint32_t qpn);
  void RunTimers(Nanos now);
  uint64_t MessagesEnded() const {
    return node_.counters[Counter::kTxMessages] + node_.counters[Counter::kRxMessages];
  }
  uint64_t ExtraAsks() const {
    return node_.counters[Counter::kTxProbes] + node_.counters[Counter::kTxControls] +
           node_.counters[Counter::kTxRetransmits];
  }
  void OnLonePacket(Task& task, Nanos now);
  TxRoom RoomFor(NextHop next_hop, Nanos now);
  void Settle(QueuePair& qp) {
    qp.SettleQueues();
    if (qp.OfferRequests()) scheduler_.Update(*qp.connection());
  }
  uint32_t EndTurn(const TxRoom& room, size_t built, Nanos now);
  uint32_t HandOver(Nanos now);
  void Flush(Nanos now);

  Driver& driver_;
  Controller* controller_;
  PortMask disabled_ports_ = 0;
  Transport transport_;
  mrc::ConnectionConfig mrc_defaults_;
  Random random_;
  MemoryTable memory_;
  TxBurst tx_burst_;
  ReorderPool reorder_pool_;
  Scheduler scheduler_;
  Node node_;
  mrc::Endpoint endpoint_;
  std::unique_ptr<uet::Engine> uet_;
  uint16_t uet_port_;
  absl::flat_hash_map<uint32_t, std::unique_ptr<ReceiveQueue>> shared_queues_;
  uint32_t next_shared_queue_ = 0;
  absl::flat_hash_map<IpAddress, std::vector<uint32_t>> groups_;  // The QPs attached to each.
  absl::flat_hash_map<uint32_t, std::unique_ptr<QueuePair>> qps_;
  uint32_t next_qpn_;
  std::vector<RxFrame> rx_frames_;
  mrc::Received mrc_packet_;  // Its envelope serves the other transports too.
  roce::Packet roce_packet_;
  QueuePair* latest_ = nullptr;  // Of the burst being received.
  size_t bth_offset_ = 0;        // In the last frame. 0 if that was UET.
  uint32_t latest_qpn_ = 0;      // This outlasts the burst.
  bool qps_vary_ = false;        // Whether it changed in the last burst.
  Pace pace_;
  uint32_t gathered_ = 0;    // Bytes of payload that earlier turns have left in the burst.
  bool stood_back_ = false;  // The last Poll did not send.
  bool has_backlog_ = false;
  bool paused_for_answers_ = false;
  bool unflushed_ = false;
};

}  // namespace spraynic
