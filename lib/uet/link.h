// What the parts of one PDC share, and what all PDCs of a NIC do.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "lib/base/random.h"
#include "lib/transport/psn.h"
#include "lib/uet/channel.h"
#include "lib/uet/directory.h"

namespace spraynic::uet {

class Ccc;
class CreditIssuer;
class Pdc;
struct CreditAccount;

struct Context {
  void Count(Counter counter, uint64_t amount = 1) const { node.counters.Add(counter, amount); }

  Node& node;
  MemoryTable& memory;
  Config config;
  CreditIssuer& credits;
  Random random;
  Directory directory;
  uint8_t next_ccc_id = 0;
  bool short_of_pdcs = false;
  std::vector<Pdc*> finished;  // Waiting to be destroyed.
};

// What one next hop leads to at a remote address. It exists while it has a PDC or a PathControl.
struct Peer {
  struct Probe {
    Nanos sent_at = kNever;
    std::optional<Nanos> round_trip;
  };

  Channel channel;
  std::weak_ptr<Ccc> rud_ccc;
  // By the sender's block and ccc_id.
  absl::flat_hash_map<std::pair<uint8_t, uint8_t>, std::weak_ptr<CreditAccount>> accounts;
  std::vector<Pdc*> pdcs;
  // See PdcTable::Choose.
  Pdc* convoy = nullptr;  // The last that was lent for a short message, until any PDC sends.
  uint32_t convoy_seats = 0;

  // For PathControl.
  uint32_t controls = 0;
  std::unique_ptr<EvSet> allowed;  // Holds the denials that each new Ccc takes over.
  absl::flat_hash_map<uint16_t, Probe> probes;
  uint32_t probes_begun = 0;
};

struct Link {
  Channel& channel() const { return peer.channel; }
  Node& node() const { return context.node; }
  void Count(Counter counter, uint64_t amount = 1) const { context.Count(counter, amount); }
  bool established() const { return peer_id != 0; }

  // Sets the PDC IDs of a request or control packet. Until the peer's is known, every packet says
  // where the PSNs start, so that any can open the PDC.
  void Address(Pds& pds) const {
    pds.source_id = id;
    pds.destination_id = established() ? peer_id : pds.psn - start;
    if (!established()) pds.flags |= flag::kSyn;
  }

  void SendControl(Control control, Pds pds, const Path& path, uint8_t traffic_class) const {
    pds.type = Type::kControl;
    pds.subtype = static_cast<uint8_t>(control);
    if (delivery == Delivery::kRod) pds.flags |= flag::kIsRod;
    Address(pds);
    channel().Send(path, traffic_class, pds);
    const bool credit = control == Control::kCredit;
    Count(control == Control::kProbe ? Counter::kTxProbes
                                     : (credit ? Counter::kTxCredits : Counter::kTxControls));
  }

  Context& context;
  Peer& peer;
  Delivery delivery;
  bool initiator;
  uint16_t id;
  uint16_t peer_id;
  Psn start;          // Of both directions.
  uint8_t block = 0;  // On an initiator, the BlockOf every resource that it sends to.
};

}  // namespace spraynic::uet
