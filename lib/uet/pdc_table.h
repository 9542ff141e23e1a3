// The PDCs of one NIC, and the peers that they lead to.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "lib/uet/pdc.h"

namespace spraynic::uet {

// Holds nothing for a peer with which there is no traffic.
class PdcTable {
 public:
  explicit PdcTable(Context& context);

  size_t size() const { return pdcs_.size(); }
  // Whether the ID is among those of this NIC, rather than of another at the same address.
  bool Owns(uint16_t id) const { return id >= first_id_ && id <= last_id_; }

  // Null if there is none.
  Pdc* Find(uint16_t id) {
    if (latest_ == nullptr || latest_->link().id != id) {
      const auto found = pdcs_.find(id);
      if (found == pdcs_.end()) return nullptr;
      latest_ = found->second.get();
    }
    return latest_->finished() ? nullptr : latest_;
  }

  // What a flow that has nothing in flight needs.
  struct Wish {
    const IpAddress& address;
    uint32_t number;  // Tells which process at the address.
    Delivery delivery;
    bool is_short;  // Whether its next message fits in a packet.
    Pdc* former;    // The one that it last used, if that is still there.
  };
  // An initiator: an idle one, or a new one, or the least busy. Null if there is no room for the
  // first. While a peer has more busy flows than PDCs, short messages that are posted together get
  // the same one, so that they go as a run and draw one ACK.
  Pdc* Choose(const Wish& wish);

  // The target for a packet with kSyn. Nothing if there has been none, and null if it has closed.
  std::optional<Pdc*> FindTarget(const IpAddress& source, const Pds& syn) const;
  // Null if there is no room.
  Pdc* OpenTarget(const IpAddress& source, const Pds& syn);

  // Null if there is none.
  Peer* FindPeer(const IpAddress& address, uint32_t number) const;
  Peer& PeerAt(const IpAddress& address, uint32_t number);
  void ForgetIfUnused(const Peer& peer);
  template <typename Visit>
  void ForEach(Visit visit) const {
    for (const auto& [id, pdc] : pdcs_) visit(*pdc);
  }

  // Destroys the PDCs that have finished.
  void Sweep();

 private:
  using PeerKey = std::pair<IpAddress, NextHop>;
  // A process that starts anew may use an ID again, but not with the same start PSN.
  using SynKey = std::tuple<IpAddress, uint16_t, Psn>;

  size_t capacity() const { return last_id_ - first_id_ + size_t{1}; }
  Pdc* ChooseAlone(Peer& peer, const Wish& wish);
  Pdc* Add(Link link, Psn syn_start);
  void Destroy(Pdc& pdc);

  Context& context_;
  uint16_t first_id_;
  uint16_t last_id_;
  uint16_t next_id_;
  absl::flat_hash_map<PeerKey, std::unique_ptr<Peer>> peers_;
  absl::flat_hash_map<uint16_t, std::unique_ptr<Pdc>> pdcs_;
  // The latest that have closed stay, as null, so that a late first packet does not reopen them.
  absl::flat_hash_map<SynKey, Pdc*> targets_;
  std::deque<SynKey> closed_;
  Pdc* latest_ = nullptr;
};

}  // namespace spraynic::uet
