#include "drivers/ethdev/lane.h"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "drivers/ethdev/kernel_routes.h"
#include "drivers/ethdev/vlan.h"
#include "lib/base/log.h"

namespace spraynic::ethdev {
namespace {

using neighbor::NeighborTable;

// Only frames that go without asking for room are ever held.
constexpr size_t kMaxHeld = 256;

NeighborTable::Config IdentityOf(const Wiring& wiring, int plane) {
  NeighborTable::Config config{.mac = wiring.ports[plane]->traits().mac,
                               .addresses = wiring.plan.addresses()};
  if (wiring.shares[plane]) {
    std::ranges::copy_if(config.addresses, std::back_inserter(config.shared), KernelHas);
  }
  return config;
}

}  // namespace

Lane::Lane(const Wiring& wiring, int plane, int queue)
    : wiring_(wiring),
      plane_(plane),
      queue_(queue),
      port_(*wiring.ports[plane]),
      companion_(wiring.CompanionOf(plane, queue)),
      // What the kernel knows of the interface says nothing of a VLAN on it.
      asks_kernel_(wiring.shares[plane] && (!wiring.vlan || wiring.vlan->id == 0)),
      tx_(port_, queue),
      neighbors_(IdentityOf(wiring, plane)) {}

bool Lane::CheckLink(Nanos now) {
  const bool was_linked = std::exchange(linked_, port_.HasLink(now));
  if (linked_ && !was_linked) neighbors_.OnLinkUp();
  // With no link this drops what is queued: what was meant for one peer is not kept for the next.
  if (!linked_ || neighbors_.has_output() || !held_.empty()) Flush(now);
  return linked_;
}

std::optional<neighbor::Hop> Lane::GatewayTo(const IpAddress& destination) const {
  const std::optional<neighbor::Hop> given = wiring_.plan.next_hops().Find(destination, plane_);
  if (given || !asks_kernel_ || wiring_.plan.InSubnet(destination)) return given;
  return KernelGatewayTo(destination, traits().interface);
}

NeighborTable::Handle Lane::Find(const IpAddress& address) {
  const std::optional<KernelNeighbor> known =
      asks_kernel_ ? KernelNeighborAt(address, traits().interface) : std::nullopt;
  if (known && known->permanent) return neighbors_.Pin(known->mac);
  const NeighborTable::Handle handle = neighbors_.Track(address);
  neighbors_.Doubt(handle);
  if (known) neighbors_.Hint({address, known->mac});
  return handle;
}

void Lane::Aim(NextHop next_hop, const IpAddress& destination, Nanos now) {
  const std::optional<neighbor::Hop> gateway = GatewayTo(destination);
  const neighbor::Hop hop = gateway.value_or(destination);
  const MacAddress* mac = std::get_if<MacAddress>(&hop);
  if (next_hop == next_hops_.size()) next_hops_.emplace_back();
  // On a memif, or the link to a switch of the topology, a broadcast troubles nobody.
  const bool point_to_point = traits().pmd == Pmd::kMemif || wiring_.plan.source_routed();
  next_hops_[next_hop] = {
      .neighbor = mac != nullptr ? neighbors_.Pin(*mac) : Find(std::get<IpAddress>(hop)),
      .worth_waiting = gateway || !point_to_point};
  if (!CheckLink(now)) return;
  MacOf(next_hop, now);  // Asks now, so that the answer is here before the first packet.
  Flush(now);
}

void Lane::ForgetFrom(NextHop first) {
  next_hops_.resize(first);
  neighbors_.ForgetFrom(std::ranges::max(next_hops_, {}, &Aimed::neighbor).neighbor + 1);
  std::erase_if(held_, [first](const auto& held) {
    if (held.first >= first) rte_pktmbuf_free(held.second);
    return held.first >= first;
  });
}

const MacAddress* Lane::MacOf(NextHop next_hop, Nanos now) {
  const Aimed& aimed = next_hops_[next_hop];
  if (const MacAddress* mac = neighbors_.Resolve(aimed.neighbor, now)) [[likely]]
    return mac;
  const bool waits = linked_ && aimed.worth_waiting && neighbors_.Awaited(aimed.neighbor, now);
  return waits ? nullptr : &neighbor::kBroadcastMac;
}

size_t Lane::SendToNeighbor(NextHop next_hop, Train train, Nanos now) {
  const MacAddress* mac = MacOf(next_hop, now);
  if (!held_.empty()) [[unlikely]]
    SendOwed(now);
  if (mac == nullptr) [[unlikely]] {
    return std::ranges::count_if(train,
                                 [&](const TxFrame& frame) { return !Hold(next_hop, frame); });
  }
  for (TxFrame& frame : train) StoreRaw(&frame.header[ethernet::kDestination], *mac);
  return SendAsAddressed(train, now);
}

bool Lane::Hold(NextHop next_hop, const TxFrame& frame) {
  rte_mbuf* mbuf = held_.size() < kMaxHeld ? CopyFrame(frame, pool()) : nullptr;
  if (mbuf != nullptr) held_.emplace_back(next_hop, mbuf);
  return mbuf != nullptr;
}

size_t Lane::SendAsAddressed(Train train, Nanos now) {
  pacer_.OnSend(train.size());
  if (wiring_.vlan) {
    return std::ranges::count_if(
        train, [&](const TxFrame& frame) { return !Push(CopyFrame(frame, pool()), now); });
  }
  return port_.HasLink(now) ? tx_.Push(train, now) : train.size();
}

bool Lane::Push(rte_mbuf* mbuf, Nanos now) {
  if (mbuf == nullptr || !port_.HasLink(now)) {
    rte_pktmbuf_free(mbuf);
    return false;
  }
  if (wiring_.vlan) AddTag(mbuf, *wiring_.vlan);
  return tx_.Push(mbuf, now);
}

void Lane::Flush(Nanos now) {
  if (neighbors_.has_output() || !held_.empty()) [[unlikely]]
    SendOwed(now);
  tx_.Drain(now);
}

[[gnu::noinline]] void Lane::SendOwed(Nanos now) {
  std::erase_if(held_, [&](const auto& held) {
    const auto [next_hop, mbuf] = held;
    const MacAddress* mac = MacOf(next_hop, now);
    if (mac == nullptr) return false;
    StoreRaw(rte_pktmbuf_mtod_offset(mbuf, uint8_t*, ethernet::kDestination), *mac);
    Push(mbuf, now);
    return true;
  });
  for (const neighbor::Frame& frame : neighbors_.TakeOutput()) {
    if (frame.size() <= traits().max_frame_size) Push(MbufOf(frame, pool()), now);
  }
}

size_t Lane::Receive(std::span<rte_mbuf*> mbufs, Nanos now) {
  if (!pacer_.MayRead(now)) return 0;
  size_t count = companion_ == nullptr ? 0 : companion_->Receive(mbufs.first(mbufs.size() / 2));
  count += port_.Receive(mbufs.subspan(count), queue_);
  if (traits().interface != 0) pacer_.OnRead(count, /*emptied=*/count < mbufs.size(), now);
  const uint16_t own_vlan = wiring_.vlan ? wiring_.vlan->id : 0;
  size_t kept = 0;
  for (rte_mbuf* mbuf : mbufs.first(count)) {
    if (RemoveTag(mbuf) == own_vlan) {
      mbufs[kept++] = mbuf;
    } else {
      rte_pktmbuf_free(mbuf);
    }
  }
  return kept;
}

void Lane::OnControl(Bytes frame, bool answer, Nanos now) {
  if (answer) {
    neighbors_.Receive(frame, now);
  } else {
    neighbors_.Learn(frame, now);
  }
  const std::optional<neighbor::Binding> rival = neighbors_.TakeRival();
  const auto is_rival = [&](const auto& port) { return port->traits().mac == rival->mac; };
  if (rival && std::ranges::none_of(wiring_.ports, is_rival) &&
      !std::exchange(told_of_rival_, true)) {
    LogWarning(absl::StrCat("port '", traits().name, "': ", neighbor::MacText(rival->mac),
                            " also has the address ", rival->address.ToString(),
                            "; give one of them another"));
  }
  Flush(now);
}

void Lane::Hint(Bytes frame, const MacAddress& source) {
  Envelope envelope;
  if (ParseEnvelope(frame, envelope) != ParseResult::kOk) return;
  neighbors_.Hint({envelope.source, source});
  last_source_ = source;
}

}  // namespace spraynic::ethdev
