#include "drivers/local/outbox.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "drivers/fabric_host.h"
#include "drivers/local/ring_files.h"
#include "lib/base/log.h"

namespace spraynic {
namespace {

constexpr uint32_t kControlShare = 16;  // One part in this many of a ring is not for data.
// A reader that is merely descheduled comes back well within this.
constexpr Nanos kPatience = 100 * kMillisecond;
// One that is running moves well within this. A backlog that waits for any other must be long, or
// each of its turns on a crowded core would move little.
constexpr Nanos kLongestBurstRead = 100 * kMicrosecond;
constexpr uint32_t kPretendedRoom = 16 * kMaxFrameSize;

}  // namespace

std::span<const Member> Outbox::MembersBehind(NextHop hop) {
  if (members_.empty()) members_ = fabric_.Members();
  if (hop == kMulticastHop) return members_;
  return std::ranges::equal_range(members_, HostIn(hop), {}, &Member::host);
}

uint32_t Outbox::RoomFor(NextHop to, Nanos now) {
  Peer& peer = PeerAt(to);
  if (!peer.ring.has_value()) return kPretendedRoom;
  const uint32_t free = peer.ring->FreeBytes(peer.ring->capacity() / 2);
  const uint32_t reserve = peer.ring->capacity() / kControlShare;
  // Less would be filled by many short runs of packets, each with the overhead of a long one.
  // And each small frame may draw an answer, for which the ring that comes back must have room.
  if (free >= reserve + peer.ring->capacity() / 4 && !peer.ring->HoldsManyFrames()) {
    // A small frame's record can be nearly twice its size.
    return (free - reserve) / 2;
  }
  peer.Watch(now);
  return now - peer.moved_by < kPatience ? 0 : kPretendedRoom;
}

uint32_t Outbox::BacklogTo(NextHop to, Nanos now) {
  Peer& peer = PeerAt(to);
  const uint32_t backlog = peer.ring.has_value() ? peer.ring->Backlog() : 0;
  if (backlog == 0) return 0;
  peer.Watch(now);
  return peer.moved_after != kNever && now - peer.moved_after < kLongestBurstRead ? backlog : 0;
}

void Outbox::Peer::Watch(Nanos now) {
  if (watched_at == kNever || position != ring->released_position()) {
    position = ring->released_position();
    moved_after = watched_at;
    moved_by = now;
  }
  watched_at = now;
}

std::vector<SendRing> Outbox::Rings() {
  std::vector<SendRing> rings;
  for (auto& [hop, peer] : peers_) {
    const Seat& seat = fabric_.seat(peer.member);
    if (!peer.ring.has_value() || seat.member != peer.member) continue;
    rings.push_back({seat.pid, peer.ring->Backlog(), peer.ring->capacity()});
  }
  return rings;
}

void Outbox::FindPeer(NextHop to) {
  const auto [at, is_new] = peers_.try_emplace(to);
  Peer& peer = at->second;
  latest_ = &peer;
  latest_hop_ = to;
  if (!is_new) return;
  peer.member = fabric_.MemberAt(HostIn(to), ShareIn(to));
  if (peer.member == 0) return;
  absl::StatusOr<RingWriter> ring = OfferRing(fabric_, peer.member);
  if (ring.ok()) {
    peer.ring = *std::move(ring);
    peer.doorbell = &fabric_.seat(peer.member).doorbell;
  } else if (!fabric_.IsPresent(peer.member)) {
    peer.member = 0;  // It left meanwhile, and took the offer with it.
  } else if (!std::exchange(warned_, true)) {
    LogWarning(absl::StrCat("frames to host ", HostIn(to),
                            " are being dropped: ", ring.status().message()));
  }
}

void Outbox::CountDrop(const Peer& peer) {
  if (peer.ring.has_value()) {
    counters_.Add(FabricCounter::kDropRingFull);
  } else {
    counters_.Add(peer.member == 0 ? FabricCounter::kDropNoHost : FabricCounter::kDropNoMemory);
  }
}

void Outbox::ReviewPeers() {
  Flush();
  latest_ = nullptr;
  members_.clear();
  bool lost_a_reader = false;
  absl::erase_if(peers_, [&](const auto& hop_and_peer) {
    const Peer& peer = hop_and_peer.second;
    if (!peer.ring.has_value()) return true;
    const bool gone = !fabric_.IsPresent(peer.member);
    lost_a_reader |= gone;
    return gone;
  });
  if (lost_a_reader) RemoveUnclaimedRings(fabric_);
}

}  // namespace spraynic
