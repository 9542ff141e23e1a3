// One simulated host: a real NIC, and memory that holds nothing.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "drivers/virtual_time/virtual_host.h"
#include "lib/nic/nic.h"
#include "lib/sim/blank_memory.h"
#include "lib/sim/scenario.h"
#include "lib/sim/working_set.h"
#include "lib/workload/workload.h"

namespace spraynic::sim {

class Station {
 public:
  // How many writes one QP has open at once.
  static constexpr uint32_t kDepth = 4;

  struct Errand {
    enum Kind : uint8_t { kStart, kEndCopy, kPoll };

    Nanos at;
    workload::FlowId flow;
    Kind kind;
  };

  Station(uint32_t host, VirtualHost& driver, const Scenario& scenario, const BlankMemory& memory,
          Counters& counters);

  uint32_t host() const { return host_; }
  Nic& nic() { return nic_; }

  // Returns the QP of `sender`, and then that of `receiver`.
  static absl::StatusOr<std::pair<QueuePair*, QueuePair*>> Connect(Station& sender,
                                                                   Station& receiver,
                                                                   const Scenario& scenario);
  // Its completion has `id`. With a `notified` QP, one comes with the same ID at `receiver` too.
  absl::Status Write(QueuePair& qp, const Station& receiver, QueuePair* notified, uint64_t id,
                     uint32_t size);
  // False if there is none.
  bool TakeCompletion(ibv_wc& completion) { return cq_.size() != 0 && cq_.Pop({&completion, 1}); }

  void Plan(const Errand& errand);
  // One that is due by `now`.
  std::optional<Errand> TakeErrand(Nanos now);
  // When it next has anything to do. May be in the past.
  Nanos NextActivity() const {
    if (cq_.size() != 0) return 0;
    return std::min({driver_.next_arrival(), nic_.deadline(), next_errand_});
  }

  // In two steps, since the second needs what the first fetches.
  void PrefetchOwn() const { Prefetch(this, sizeof *this); }
  void PrefetchRest() const {
    working_set_.Fetch();
    driver_.PrefetchFrames();
  }
  void EndTurn() { working_set_.AfterTurn(nic_); }

  Nanos alarm = kNever;       // The earliest that the network has been asked for.
  Nanos copying_until = 0;    // Its link to the other hosts of its server is busy until then.
  PortMask polled_ports = 0;  // The live ones, when a fault last woke it.

 private:
  struct Planned {
    bool operator<(const Planned& other) const {
      return std::pair(errand.at, order) > std::pair(other.errand.at, other.order);
    }

    Errand errand;
    uint32_t order;
  };

  absl::StatusOr<QueuePair*> CreateQp(const Scenario& scenario, bool sends);
  absl::Status Join(QueuePair& qp, const Station& peer, uint32_t peer_qpn, const Scenario& scenario,
                    bool sends);

  VirtualHost& driver_;
  Nanos next_errand_ = kNever;
  CompletionQueue cq_{kDepth};
  WorkingSet working_set_;
  Nic nic_;
  const uint32_t host_;
  const uint64_t address_;
  uint32_t source_key_;
  uint32_t sink_key_;
  uint32_t qp_count_ = 0;
  uint32_t planned_count_ = 0;
  std::vector<Planned> errands_;  // A heap.
};

}  // namespace spraynic::sim
