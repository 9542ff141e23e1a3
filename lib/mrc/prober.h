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

  // Acts on the answer to a probe, and returns when that was sent, if it is a recent one.
  std::optional<Nanos> OnAnswer(const Sack& sack, std::optional<Ev> ev);

 private:
  void SendDueProbes(Nanos now);
  void Send(Ev ev, Nanos now);

  Context& context_;
  EvSet& evs_;
  Nanos shortest_round_;
  Nanos round_;
  Nanos next_round_ = 0;
  Nanos last_asked_ = 0;
  uint16_t next_id_ = 0;
  uint16_t remembered_ = 0;
  std::array<Nanos, 16> sent_at_{};  // By id.
};

}  // namespace spraynic::mrc
