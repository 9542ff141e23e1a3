// The rings in which a member leaves frames, one for each destination.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "drivers/local/local_fabric.h"
#include "drivers/local/ring.h"
#include "drivers/local/share.h"

namespace spraynic {

class Outbox {
 public:
  Outbox(const LocalFabric& fabric, FabricCounters& counters)
      : fabric_(fabric), counters_(counters) {}

  // Those to whom a hop that IsForMany leads. Valid until ReviewPeers.
  std::span<const Member> MembersBehind(NextHop hop);

  // How many bytes of data frames may go to one member now. One that is absent, or has read nothing
  // for a long time, seems to have room.
  uint32_t RoomFor(NextHop to, Nanos now);

  // As RingWriter::Append. Null means that the frame was dropped and counted.
  [[gnu::always_inline]] uint8_t* Append(NextHop to, const Ring::Entry& entry,
                                         uint32_t aligned_byte) {
    Peer& peer = PeerAt(to);
    uint8_t* place = peer.ring.has_value() ? peer.ring->Append(entry, aligned_byte) : nullptr;
    if (place == nullptr) [[unlikely]] {
      CountDrop(peer);
    } else if (!peer.unpublished) [[unlikely]] {
      NoteUnpublished(peer);
    }
    return place;
  }

  void Flush() {
    for (Peer* peer : unpublished_) {
      peer->unpublished = false;
      peer->ring->Publish();
      // Only the compiler is held to this order; see kArmingTime in local_driver.cc.
      std::atomic_signal_fence(std::memory_order_seq_cst);
      peer->doorbell->Ring(std::memory_order_relaxed);
    }
    unpublished_.clear();
  }

  std::vector<SendRing> Rings();

  // Lets go of the rings to members that have gone, and forgets who was present and absent.
  void ReviewPeers();

 private:
  struct Peer {
    std::optional<RingWriter> ring;  // None if the member is absent or memory ran out.
    Doorbell* doorbell = nullptr;
    MemberId member = 0;
    bool unpublished = false;
    // Since when the ring has been full with its reader at this position.
    Nanos full_since = kNever;
    uint32_t full_position = 0;
  };

  Peer& PeerAt(NextHop to) {
    if (latest_ == nullptr || to != latest_hop_) [[unlikely]]
      FindPeer(to);
    return *latest_;
  }
  void FindPeer(NextHop to);
  [[gnu::noinline]] void NoteUnpublished(Peer& peer) {
    peer.unpublished = true;
    unpublished_.push_back(&peer);
  }
  void CountDrop(const Peer& peer);

  const LocalFabric& fabric_;
  FabricCounters& counters_;
  absl::node_hash_map<NextHop, Peer> peers_;
  Peer* latest_ = nullptr;
  NextHop latest_hop_ = 0;
  std::vector<Peer*> unpublished_;
  std::vector<Member> members_;  // Empty until it is needed.
  bool warned_ = false;
};

}  // namespace spraynic
