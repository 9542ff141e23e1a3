// One host's part in a workload: it sends its flows, and checks those that come to it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "apps/gen/flows/pairs.h"
#include "apps/gen/flows/progress.h"
#include "lib/runtime/process_device.h"

namespace spraynic::gen::flows {

// What one end of a pair tells the other. Whole words, so that ranks can exchange them as numbers.
struct Card {
  std::array<uint64_t, 2> gid{};
  uint64_t mtu = 0;
  uint64_t qpn = 0;
  uint64_t psn = 0;
  uint64_t buffer = 0;
  uint64_t key = 0;
};

// What the hosts of a process share.
struct Stage {
  const workload::Workload& workload;
  Payload payload;
  Progress progress;
  uint8_t gid_index;
  uint8_t ack_timeout;
  std::atomic<uint64_t> ungreeted = 0;  // Pairs whose first exchange has not ended.
  std::atomic<uint64_t> verified_bytes = 0;
  std::atomic<uint64_t> wrong_bytes = 0;
};

// Its device has no helper, so data lands only inside Step, which checks all of it before it
// returns. A slot is therefore free again once its chunk is acknowledged, and needs no credit.
class Host {
 public:
  static absl::StatusOr<std::unique_ptr<Host>> Create(uint32_t number, const DeviceOptions& options,
                                                      Stage& stage);

  // Makes this host's end of `pair`. All ends are opened before any is connected.
  absl::StatusOr<Card> Open(const Pair& pair);
  absl::Status Connect(const Pair& pair, const Card& peer);

  // Sends an empty Write to one more peer, so that rings, neighbours and PDCs are there before the
  // clock starts. False if there is none left.
  absl::StatusOr<bool> GreetNext();
  // Polls once. True if anything moved.
  absl::StatusOr<bool> Step();

  uint64_t retransmits() const;

 private:
  struct Part {
    workload::FlowId id;
    uint64_t bytes_left;
  };

  struct End {
    Pair pair;
    QueuePair* qp = nullptr;
    Card own;
    Card peer;
    uint64_t chunks = 0;  // Posted, or received.
    // Only at the source.
    std::deque<Part> parts;  // They take turns, chunk by chunk.
    uint32_t open = 0;       // Chunks that have not completed.
    bool broken = false;
    // Only at the destination.
    std::vector<uint8_t> slots;
  };

  Host(uint32_t number, Stage& stage, std::unique_ptr<ProcessDevice> device);

  End& EndOf(uint32_t source, uint32_t destination);
  absl::StatusOr<uint32_t> Register(std::span<uint8_t> bytes, uint32_t access);
  absl::Status Start(Nic& nic, workload::FlowId id);
  absl::Status PostChunks(Nic& nic, End& end);
  absl::Status OnCompletion(Nic& nic, const ibv_wc& completion, Nanos now);
  absl::Status OnChunk(End& end, const ibv_wc& completion, Nanos now);
  absl::Status Verify(const End& end, workload::FlowId id, uint64_t offset, uint32_t size);

  const uint32_t number_;
  Stage& stage_;
  CompletionQueue completions_;
  std::deque<End> ends_;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, End*> ends_by_hosts_;
  absl::flat_hash_map<uint32_t, End*> ends_by_qpn_;
  absl::flat_hash_map<workload::FlowId, uint64_t> received_;  // Bytes of flows that are under way.
  size_t greeted_ = 0;                                        // Among `ends_`.
  uint32_t payload_key_ = 0;
  const std::unique_ptr<ProcessDevice> device_;  // Last, since its QPs use the above.
};

}  // namespace spraynic::gen::flows
