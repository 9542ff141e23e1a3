// The rings in which a member leaves frames, one for each destination.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "drivers/local/local_fabric.h"
#include "drivers/local/ring.h"
#include "drivers/local/share.h"
#include "drivers/local/store_choice.h"
#include "drivers/local/streaming.h"
#include "lib/base/clock.h"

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

  // As Driver::Backlog.
  uint32_t BacklogTo(NextHop to, Nanos now);

  // The ring to one member, which the next Flush publishes. Null if there is none.
  RingWriter* RingTo(NextHop to) {
    Peer& peer = PeerAt(to);
    if (!peer.ring.has_value()) return nullptr;
    if (!std::exchange(peer.unpublished, true)) unpublished_.push_back(&peer);
    return &*peer.ring;
  }

  // Has `write(stores)` append `count` frames with so many `bytes` of payload, with the kind of
  // store that is quicker to that member.
  template <typename Write>
  void WriteLongBurst(NextHop to, uint32_t count, uint32_t bytes, Write write) {
    Peer& peer = PeerAt(to);
    // Stores are made in order, so one that waited for an entry's line would hold up the payloads.
    if (peer.ring.has_value()) peer.ring->ClaimEntries(count);
    peer.store_choice.Copy(bytes, MonotonicNow, [&](Stores stores) {
      write(stores);
      peer.streamed = stores == Stores::kStreaming;
      if (peer.streamed) EndStreaming();
    });
  }

  // As RingWriter::Claim.
  void Claim(NextHop to, uint32_t count, uint32_t frame_size) {
    if (const Peer& peer = PeerAt(to); peer.ring.has_value()) peer.ring->Claim(count, frame_size);
  }

  // As RingWriter::Append. Null means that the frame was dropped and counted.
  uint8_t* Append(NextHop to, const Ring::Entry& entry, uint32_t aligned_byte) {
    RingWriter* ring = RingTo(to);
    uint8_t* place = ring != nullptr ? ring->Append(entry, aligned_byte) : nullptr;
    if (place == nullptr) [[unlikely]]
      CountDrop(PeerAt(to));
    return place;
  }

  void Flush() {
    for (Peer* peer : unpublished_) {
      peer->unpublished = false;
      peer->ring->Publish();
      // Only the compiler is held to this order; see kArmingTime in local_driver.cc.
      std::atomic_signal_fence(std::memory_order_seq_cst);
      peer->doorbell->Ring(std::memory_order_relaxed);
      // An acknowledgement and a reply then need not wait for their lines. The next burst of a
      // stream would only have to put those out of the cache again.
      if (!std::exchange(peer->streamed, false)) peer->ring->Claim(2, kLongestHeaders);
    }
    unpublished_.clear();
  }

  std::vector<SendRing> Rings();

  // Lets go of the rings to members that have gone, and forgets who was present and absent.
  void ReviewPeers();

 private:
  struct Peer {
    // For a ring that is not empty: notes whether its reader has moved since the last call.
    void Watch(Nanos now);

    std::optional<RingWriter> ring;  // None if the member is absent or memory ran out.
    Doorbell* doorbell = nullptr;
    MemberId member = 0;
    bool unpublished = false;
    bool streamed = false;  // The latest long burst was, and is not yet published.
    // The reader came to `position` between these two times.
    uint32_t position = 0;
    Nanos moved_after = kNever;
    Nanos moved_by = kNever;
    Nanos watched_at = kNever;
    StoreChoice store_choice;
  };

  Peer& PeerAt(NextHop to) {
    if (latest_ == nullptr || to != latest_hop_) [[unlikely]]
      FindPeer(to);
    return *latest_;
  }
  void FindPeer(NextHop to);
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
