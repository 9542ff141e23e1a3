// The NIC: QPs and memory on one side, a driver on the other.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "drivers/driver.h"
#include "lib/base/counters.h"
#include "lib/base/random.h"
#include "lib/mrc/endpoint.h"
#include "lib/nic/queue_pair.h"
#include "lib/nic/scheduler.h"
#include "lib/rdma/memory_table.h"

namespace spraynic {

struct NicConfig {
  mrc::WireConfig wire;
  mrc::ConnectionConfig transport;  // For QPs that bring none of their own.
  size_t reorder_memory = 64 << 20;
  uint64_t seed = 0;                     // For QP numbers and path order.
  std::function<uint32_t()> key_source;  // See MemoryTable.
};

// Has no thread, lock or clock: it acts only inside Poll and Transmit, at the time it is told.
// Errors use InvalidArgument for EINVAL, ResourceExhausted for ENOMEM, Unimplemented for
// EOPNOTSUPP.
class Nic {
 public:
  static constexpr size_t kMaxQps = 1 << 18;

  Nic(Driver& driver, NicConfig config, Counters& counters);

  const DriverInfo& link() const { return node_.link; }
  const Counters& counters() const { return node_.counters; }
  PortMask live_ports() const { return node_.live_ports; }
  // The largest path MTU that fits the port, whatever the address family.
  ibv_mtu MaxPathMtu();

  MemoryTable& memory() { return memory_; }
  mrc::Endpoint& endpoint() { return endpoint_; }

  absl::StatusOr<QueuePair*> CreateQp(QpSpec spec);
  void DestroyQp(QueuePair& qp);
  absl::Status ModifyQp(QueuePair& qp, const ibv_qp_attr& change, int mask);

  // Queues one request, ignoring its `next`. It is sent by Transmit or Poll.
  absl::Status PostSend(QueuePair& qp, const ibv_send_wr& request);

  // Takes a burst of frames, runs the timers that are due, and sends. True if any frame moved.
  bool Poll(Nanos now);
  // Only sends.
  bool Transmit(Nanos now);

  // When Poll is next needed if no frame arrives. May be in the past.
  Nanos deadline() const;

 private:
  static constexpr size_t kReceiveBurst = 32;
  static constexpr uint32_t kPacketsPerTurn = 16;
  static constexpr uint32_t kPacketsPerPoll = 32;

  void WatchPorts(Nanos now);
  bool Receive(Nanos now);
  void Dispatch(const RxFrame& frame, Nanos now);
  std::optional<Counter> Validate(const RxFrame& frame, mrc::Packet& packet) const;
  void RunTimers(Nanos now);
  uint32_t TakeTurn(QueuePair& qp, Nanos now, Nanos& retry_at);
  void Settle(QueuePair& qp);
  void HandOver(Nanos now);
  void Flush(Nanos now);

  Driver& driver_;
  mrc::ConnectionConfig default_transport_;
  Random random_;
  MemoryTable memory_;
  TxBurst tx_burst_;
  ReorderPool reorder_pool_;
  mrc::Node node_;
  mrc::Endpoint endpoint_;
  Scheduler scheduler_;
  absl::flat_hash_map<uint32_t, std::unique_ptr<QueuePair>> qps_;
  uint32_t next_qpn_;
  std::array<RxFrame, kReceiveBurst> rx_burst_;
  mrc::Received received_;
  std::vector<QueuePair*> touched_;  // By the burst being received.
  Nanos send_again_at_ = 0;          // When a ready QP may next find room.
  bool unflushed_ = false;
};

}  // namespace spraynic
