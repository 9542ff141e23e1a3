#include "lib/uet/pdc_table.h"

#include <algorithm>
#include <utility>

namespace spraynic::uet {
namespace {

constexpr size_t kRememberedCloses = 1 << 14;
// So many flows may join a convoy for each that finds every PDC busy.
constexpr uint32_t kConvoySeats = 256;

bool Suits(const Pdc& pdc, const PdcTable::Wish& wish) {
  const Link& link = pdc.link();
  return link.initiator && link.delivery == wish.delivery && link.block == BlockOf(wish.number) &&
         pdc.accepts_flows();
}

}  // namespace

PdcTable::PdcTable(Context& context)
    : context_(context),
      first_id_(std::max<uint32_t>(context.node.link.first_qpn >> kNumbersPerPdcBits, 1)),
      last_id_(std::max<uint32_t>(context.node.link.last_qpn >> kNumbersPerPdcBits, first_id_)),
      // IDs start anywhere and are not soon reused, so that strays find nothing.
      next_id_(first_id_ + context.random.Below(capacity())) {}

Peer* PdcTable::FindPeer(const IpAddress& address, uint32_t number) const {
  const auto found = peers_.find({address, context_.node.route_to(address, number).next_hop});
  return found == peers_.end() ? nullptr : found->second.get();
}

Peer& PdcTable::PeerAt(const IpAddress& address, uint32_t number) {
  const Route route = context_.node.route_to(address, number);
  std::unique_ptr<Peer>& peer = peers_[{address, route.next_hop}];
  if (peer == nullptr) {
    peer = std::make_unique<Peer>(
        Peer{Channel(context_.node, context_.config, address, route, context_.random.Next())});
  }
  return *peer;
}

Pdc* PdcTable::Add(Link link, Psn syn_start) {
  do {
    next_id_ = next_id_ == last_id_ ? first_id_ : next_id_ + 1;
  } while (pdcs_.contains(next_id_));
  link.id = next_id_;
  Pdc* pdc = (pdcs_[link.id] = std::make_unique<Pdc>(link, syn_start)).get();
  link.peer.pdcs.push_back(pdc);
  context_.short_of_pdcs = size() > capacity() * 7 / 8;
  return pdc;
}

Pdc* PdcTable::Choose(const Wish& wish) {
  Peer* peer = wish.former != nullptr ? &wish.former->link().peer
               : size() == capacity() ? FindPeer(wish.address, wish.number)
                                      : &PeerAt(wish.address, wish.number);
  if (peer == nullptr) return nullptr;
  if (wish.is_short && peer->convoy_seats != 0 && peer->convoy != nullptr &&
      Suits(*peer->convoy, wish)) {
    --peer->convoy_seats;
    return peer->convoy;
  }
  const bool keeps =
      wish.former != nullptr && wish.former->accepts_flows() && wish.former->load() == 0;
  Pdc* chosen = keeps ? wish.former : ChooseAlone(*peer, wish);
  peer->convoy = wish.is_short ? chosen : nullptr;
  return chosen;
}

[[gnu::noinline]] Pdc* PdcTable::ChooseAlone(Peer& peer, const Wish& wish) {
  Pdc* best = nullptr;
  size_t least_load = SIZE_MAX;
  uint32_t count = 0;
  for (Pdc* pdc : peer.pdcs) {
    if (!Suits(*pdc, wish)) continue;
    const size_t load = pdc->load();
    if (load == 0) return pdc;
    if (load < least_load) best = pdc;
    least_load = std::min(least_load, load);
    ++count;
  }
  // The last IDs are for peers that have no PDC at all.
  const bool spare = size() < capacity() / 4 && count < context_.config.pdcs_per_peer;
  if (best != nullptr ? !spare : size() == capacity()) {
    peer.convoy_seats = kConvoySeats;
    return best;
  }
  const auto start = static_cast<Psn>(context_.random.Next()) | context_.config.start_psn_bits;
  return Add({context_, peer, wish.delivery, true, 0, 0, start, BlockOf(wish.number)}, start);
}

std::optional<Pdc*> PdcTable::FindTarget(const IpAddress& source, const Pds& syn) const {
  const auto found = targets_.find({source, syn.source_id, syn.start_psn()});
  if (found == targets_.end()) return std::nullopt;
  return found->second != nullptr && !found->second->finished() ? found->second : nullptr;
}

Pdc* PdcTable::OpenTarget(const IpAddress& source, const Pds& syn) {
  if (size() == capacity()) return nullptr;
  const bool rod = syn.type == Type::kControl ? syn.Has(flag::kIsRod) : syn.is_rod();
  // Under TSS the packet may be a replay, so the sender must show that it hears a new start PSN.
  const Psn shift =
      context_.config.protection != nullptr ? (1U << 30) + context_.random.Below(1U << 31) : 0;
  Pdc* pdc =
      Add({context_, PeerAt(source, NumberOfPdc(syn.source_id)),
           rod ? Delivery::kRod : Delivery::kRud, false, 0, syn.source_id, syn.start_psn() + shift},
          syn.start_psn());
  targets_[{source, syn.source_id, syn.start_psn()}] = pdc;
  return pdc;
}

void PdcTable::Sweep() {
  for (Pdc* pdc : std::exchange(context_.finished, {})) Destroy(*pdc);
  latest_ = nullptr;
  context_.short_of_pdcs = size() > capacity() * 7 / 8;
}

void PdcTable::Destroy(Pdc& pdc) {
  Peer& peer = pdc.link().peer;
  if (!pdc.link().initiator) {
    const SynKey key{peer.channel.remote(), pdc.link().peer_id, pdc.syn_start()};
    // Under TSS a reopened PDC is harmless, and one that was never confirmed must be able to.
    if (context_.config.protection != nullptr) {
      targets_.erase(key);
    } else {
      targets_[key] = nullptr;
      closed_.push_back(key);
    }
    if (closed_.size() > kRememberedCloses) {
      targets_.erase(closed_.front());
      closed_.pop_front();
    }
  }
  std::erase(peer.pdcs, &pdc);
  peer.convoy = nullptr;
  pdcs_.erase(uint16_t{pdc.link().id});
  ForgetIfUnused(peer);
}

void PdcTable::ForgetIfUnused(const Peer& peer) {
  if (!peer.pdcs.empty() || peer.controls != 0) return;
  peers_.erase(PeerKey{peer.channel.remote(), peer.channel.next_hop()});
}

}  // namespace spraynic::uet
