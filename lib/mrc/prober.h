// Sends the reliability probes of one QP (§7.4.6): to find lost packets, and to test retired EVs.
#pragma once

#include <cstdint>
#include <optional>

#include "lib/mrc/context.h"
#include "lib/transport/ev_set.h"
#include "lib/transport/probe_rounds.h"
#include "lib/transport/recovery.h"

namespace spraynic::mrc {

class Prober {
 public:
  Prober(Context& context, EvSet& evs, Recovery& recovery);

  // Asks the peer what it has, over as many paths believed good as there are `copies`.
  void AskForSack(Nanos now, uint32_t copies = 1);

  void OnIncast(Nanos now) { rounds_.survey().OnIncast(now); }
  // Something sent at `sent_at` has been answered.
  void OnEvidence(Nanos sent_at, Nanos now) {
    if (rounds_.survey().Concerns(evs_)) Survey(sent_at, now);
  }

  // Sends whatever probes the retired EVs are due. Called only while the QP has traffic, so an idle
  // QP stays silent.
  void TestRetiredEvs(Nanos now) {
    if (evs_.bad_count() != 0 && now >= held_until_) SendDueProbes(now);
  }

  // The last hop has trimmed a packet, so every path ends in a full queue. Tests would be trimmed
  // too, and crowd out the headers of data, whose loss would retire yet more EVs. So they wait.
  void HoldTests(Nanos now);

  // The EV of the probe that `sack` answers, if that was a test of a listed one.
  static std::optional<Ev> TestedEv(const Sack& sack);

  // Acts on the answer to a probe, and returns when that was sent if it is a recent AskForSack.
  std::optional<Nanos> OnAnswer(const Sack& sack, std::optional<Ev> ev);

 private:
  void SendDueProbes(Nanos now);
  void Survey(Nanos sent_at, Nanos now);
  bool Test(Ev ev, bool as_control, Nanos now);
  void Send(Ev ev, uint16_t id, bool as_control, Nanos now);

  Context& context_;
  EvSet& evs_;
  Recovery& recovery_;
  ProbeRounds rounds_;
  Nanos held_until_ = 0;
};

}  // namespace spraynic::mrc
