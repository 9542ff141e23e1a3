// One queue's use of one port: the Ethernet layer, with its VLAN and its neighbours.
#pragma once

#include <span>
#include <vector>

#include "drivers/ethdev/read_pacer.h"
#include "drivers/ethdev/tx_queue.h"
#include "drivers/ethdev/wiring.h"
#include "lib/neighbor/neighbor_table.h"

namespace spraynic::ethdev {

class Lane {
 public:
  Lane(const Wiring& wiring, int plane, int queue);

  const PortTraits& traits() const { return port_.traits(); }
  rte_mempool* pool() const { return port_.pool(queue_); }

  // Also sends what neighbours are owed, and the frames that were waiting for one.
  bool CheckLink(Nanos now);
  // Whether frames are waiting, for room in the port or for a neighbour.
  bool has_backlog() const { return tx_.blocked() || !held_.empty(); }

  // Chooses the neighbour that takes the frames of `next_hop`. Next hops are numbered from 0.
  void Aim(NextHop next_hop, const IpAddress& destination, Nanos now);
  // Forgets the next hops from `first` on, with their neighbours and the frames that wait for them.
  void ForgetFrom(NextHop first);
  // False while that neighbour is being asked for its MAC address.
  bool Reaches(NextHop next_hop, Nanos now) { return MacOf(next_hop, now) != nullptr; }
  // Retries the frames that the port has refused.
  bool HasRoom(Nanos now) {
    if (tx_.blocked()) tx_.Drain(now);
    return !tx_.blocked();
  }

  // Each returns how many frames it dropped. The frames must stay valid until Settle.
  size_t SendToNeighbor(NextHop next_hop, Train train, Nanos now);
  size_t SendAsAddressed(Train train, Nanos now);
  void Settle(Nanos now) { tx_.Settle(now); }
  void Flush(Nanos now);

  // Fills the start of `mbufs` with the frames of this VLAN, untagged, and returns how many.
  size_t Receive(std::span<rte_mbuf*> mbufs, Nanos now);
  // Takes ARP or ICMP. Of the queues that see one frame, only one may `answer`.
  void OnControl(Bytes frame, bool answer, Nanos now);
  // A peer behind a switch that answers no questions is found by where its frames come from.
  void Overhear(Bytes frame) {
    if (frame.size() < ethernet::kSize) return;
    const auto source = LoadRaw<MacAddress>(&frame[ethernet::kSource]);
    if (neighbors_.has_unknown() || source != last_source_) Hint(frame, source);
  }

 private:
  struct Aimed {
    neighbor::NeighborTable::Handle neighbor = 0;
    bool worth_waiting = false;
  };

  std::optional<neighbor::Hop> GatewayTo(const IpAddress& destination) const;
  neighbor::NeighborTable::Handle Find(const IpAddress& address);
  const MacAddress* MacOf(NextHop next_hop, Nanos now);
  void Hint(Bytes frame, const MacAddress& source);
  bool Hold(NextHop next_hop, const TxFrame& frame);
  void SendOwed(Nanos now);
  bool Push(rte_mbuf* mbuf, Nanos now);

  const Wiring& wiring_;
  const int plane_;
  const int queue_;
  Port& port_;
  Port* const companion_;
  const bool asks_kernel_;
  TxQueue tx_;
  ReadPacer pacer_;
  neighbor::NeighborTable neighbors_;
  std::vector<Aimed> next_hops_;
  std::vector<std::pair<NextHop, rte_mbuf*>> held_;
  MacAddress last_source_{};
  bool linked_ = false;
  bool told_of_rival_ = false;
};

}  // namespace spraynic::ethdev
