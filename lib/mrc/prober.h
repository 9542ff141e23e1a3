// Sends the reliability probes of one QP (§7.4.6): to find lost packets, and to test retired EVs.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "lib/mrc/context.h"
#include "lib/transport/ev_set.h"

namespace spraynic::mrc {

class Prober {
 public:
  Prober(Context& context, EvSet& evs);

  // Asks the peer what it has, over a path believed good.
  void AskForSack(Nanos now);
  Nanos last_asked() const { return last_asked_; }

  // Sends whatever probes the retired EVs are due. Called only while the QP has traffic, so an idle
  // QP stays silent.
  void TestRetiredEvs(Nanos now) {
    if (evs_.bad_count() != 0) SendDueProbes(now);
  }

  // The EV of the probe that `sack` answers, if that was a test of a listed one.
  static std::optional<Ev> TestedEv(const Sack& sack);

  // Acts on the answer to a probe, and returns when that was sent if it is a recent AskForSack.
  std::optional<Nanos> OnAnswer(const Sack& sack, std::optional<Ev> ev);

 private:
  struct Ask {
    Nanos sent_at;
    uint16_t id;
  };

  void SendDueProbes(Nanos now);
  uint16_t NextId();
  void Send(Ev ev, uint16_t id, Nanos now);

  Context& context_;
  EvSet& evs_;
  Nanos shortest_round_;
  Nanos round_;
  Nanos next_round_ = 0;
  Nanos last_asked_ = 0;
  uint16_t next_id_ = 0;
  uint32_t ask_count_ = 0;
  std::array<std::optional<Ask>, 4> asks_;  // The latest. Tests of EVs need no record.
};

}  // namespace spraynic::mrc
