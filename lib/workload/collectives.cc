// Sizes and bus factors are those of nccl-tests. The algorithms are in Thakur, Rabenseifner and
// Gropp, "Optimization of Collective Communication Operations in MPICH".
#include <algorithm>
#include <bit>
#include <utility>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/workload/patterns.h"
#include "lib/workload/placement.h"

namespace spraynic::workload {
namespace {

// An AllReduce is a ReduceScatter and then an AllGather.
struct Phases {
  uint32_t count() const { return scatter + gather; }

  bool scatter;
  bool gather;
};

// One team's flows, step after step. A rank's send waits for all that the rank was told to await
// in earlier steps.
class Schedule {
 public:
  Schedule(Builder& builder, std::span<const uint32_t> hosts, uint64_t size)
      : builder_(builder),
        hosts_(hosts),
        size_(size),
        ready_(hosts.size(), kNoTrigger),
        awaited_(ready_) {}

  void Ring(Phases phases) {
    for (uint32_t step = 0; step < phases.count() * (ranks() - 1); ++step) {
      BeginStepForAll();
      // Each passes on the chunk that it has just received, and chunk r is reduced at rank r.
      const uint32_t behind = (step + phases.scatter) % ranks();
      for (uint32_t rank = 0; rank < ranks(); ++rank) {
        const uint32_t chunk = (rank + ranks() - behind) % ranks();
        builder_.Add(Send(rank, (rank + 1) % ranks(), Share(chunk, 1, ranks())));
      }
    }
  }

  // Where the ranks are not a power of two, the first few pair up and the odd one acts for both.
  void HalvingDoubling(Phases phases) {
    const std::vector<uint64_t> shares = SharesByResidue(phases);
    for (uint32_t even = 0; even < 2 * pairs(); even += 2) {
      BeginStep(even);
      Exchange(even, even + 1, phases.scatter ? size_ : Share(even, 1, ranks()));
    }
    for (uint32_t distance = 1; phases.scatter && distance < actors(); distance *= 2) {
      ExchangeAt(distance, distance, shares);
    }
    for (uint32_t distance = actors() / 2; phases.gather && distance > 0; distance /= 2) {
      ExchangeAt(distance, 0, shares);
    }
    for (uint32_t even = 0; even < 2 * pairs(); even += 2) {
      const uint64_t own = Share(even, 1, ranks());
      BeginStep(even + 1);
      Exchange(even + 1, even, !phases.gather ? own : size_ - (phases.scatter ? 0 : own));
    }
  }

  // Each rank sends to the next, then to the one after it, with at most `window` sends open.
  void AllToAll(uint32_t window, bool repeats) {
    BeginStepForAll();
    const uint32_t held_back = ranks() - 1 - window;
    for (uint32_t rank = 0; rank < ranks(); ++rank) {
      const TriggerId opening =
          held_back > 0 ? builder_.Add(Trigger{Trigger::kMultishot}) : kNoTrigger;
      for (uint32_t i = 0; i < ranks() - 1; ++i) {
        const uint32_t to = (rank + 1 + i) % ranks();
        Flow flow = Send(rank, to, Share(to, 1, ranks()));
        if (i >= window) flow.waits_for = opening;
        // A flow has one trigger, so the last few hold up the next iteration and open no send.
        flow.on_sent = repeats && i >= held_back ? Await(rank) : opening;
        builder_.Add(flow);
      }
    }
  }

 private:
  uint32_t ranks() const { return hosts_.size(); }
  uint32_t actors() const { return std::bit_floor(ranks()); }
  uint32_t pairs() const { return ranks() - actors(); }
  uint32_t RankOf(uint32_t actor) const {
    return actor < pairs() ? 2 * actor + 1 : actor + pairs();
  }

  // The bytes in `count` chunks from `first` on, when the buffer is cut into `parts`.
  uint64_t Share(uint32_t first, uint32_t count, uint32_t parts) const {
    return size_ * (first + count) / parts - size_ * first / parts;
  }

  // Entry m + r, for a power of two m, is what belongs to the actors that are r modulo m.
  std::vector<uint64_t> SharesByResidue(Phases phases) const {
    std::vector<uint64_t> shares(size_t{2} * actors());
    for (uint32_t actor = 0; actor < actors(); ++actor) {
      const uint32_t paired = actor < pairs();
      shares[actors() + actor] = phases.count() == 2
                                     ? Share(actor, 1, actors())
                                     : Share(RankOf(actor) - paired, 1 + paired, ranks());
    }
    for (uint32_t m = actors() / 2; m > 0; m /= 2) {
      for (uint32_t r = 0; r < m; ++r) shares[m + r] = shares[2 * m + r] + shares[3 * m + r];
    }
    return shares;
  }

  // Each actor sends the shares on its own side, or on its partner's if `flip` is the distance.
  void ExchangeAt(uint32_t distance, uint32_t flip, std::span<const uint64_t> shares) {
    for (uint32_t actor = 0; actor < actors(); ++actor) BeginStep(RankOf(actor));
    for (uint32_t actor = 0; actor < actors(); ++actor) {
      Exchange(RankOf(actor), RankOf(actor ^ distance),
               shares[2 * distance + (actor ^ flip) % (2 * distance)]);
    }
  }

  // Partners change, so a receive may overtake the one before. Awaiting the rank's own send as
  // well keeps its steps in order.
  void Exchange(uint32_t from, uint32_t to, uint64_t bytes) {
    Flow flow = Send(from, to, bytes);
    flow.on_sent = Await(from);
    builder_.Add(flow);
  }

  Flow Send(uint32_t from, uint32_t to, uint64_t bytes) {
    return {.source = hosts_[from],
            .destination = hosts_[to],
            .bytes = bytes,
            .waits_for = ready_[from],
            .on_received = Await(to)};
  }

  TriggerId Await(uint32_t rank) {
    if (awaited_[rank] == kNoTrigger) awaited_[rank] = builder_.Add(Trigger{Trigger::kBarrier, 0});
    ++builder_.trigger(awaited_[rank]).count;
    return awaited_[rank];
  }

  // Only for a rank that sends in the step, since another must go on awaiting what it was.
  void BeginStep(uint32_t rank) { ready_[rank] = std::exchange(awaited_[rank], kNoTrigger); }

  void BeginStepForAll() {
    for (uint32_t rank = 0; rank < ranks(); ++rank) BeginStep(rank);
  }

  Builder& builder_;
  const std::span<const uint32_t> hosts_;
  const uint64_t size_;
  std::vector<TriggerId> ready_;    // By rank: what its sends in this step wait for.
  std::vector<TriggerId> awaited_;  // And the barrier that is still gaining activations.
};

struct Collective {
  Teams teams;
  uint64_t size;
};

absl::StatusOr<Collective> BeginCollective(Builder& builder, uint32_t passes) {
  ASSIGN_OR_RETURN(const uint64_t size, builder.Size("size"));
  ASSIGN_OR_RETURN(Teams teams, PlaceTeams(builder, "ranks"));
  if (size < teams.size) {
    return builder.spec().Refuse(
        "size", absl::StrCat("at least a byte for each of ", teams.size, " ranks"));
  }
  RETURN_IF_ERROR(
      builder.BeginGroup({builder.Name(builder.spec().kind()), size * builder.iterations(),
                          passes * (teams.size - 1.0) / teams.size}));
  return Collective{std::move(teams), size};
}

absl::Status AddPhases(Builder& builder, Phases phases) {
  static constexpr absl::string_view kAlgorithms[] = {"ring", "halving-doubling"};
  ASSIGN_OR_RETURN(const bool halving, builder.spec().Choice("algorithm", kAlgorithms));
  ASSIGN_OR_RETURN(const Collective collective, BeginCollective(builder, phases.count()));
  const Teams& teams = collective.teams;
  const uint64_t ranks = teams.size;
  const uint64_t actors = std::bit_floor(ranks);
  const uint64_t flows =
      halving ? phases.count() * actors * std::countr_zero(actors) + 2 * (ranks - actors)
              : phases.count() * ranks * (ranks - 1);
  RETURN_IF_ERROR(builder.Reserve(flows * teams.count()));
  for (uint32_t team = 0; team < teams.count(); ++team) {
    Schedule schedule(builder, teams[team], collective.size);
    for (uint64_t i = 0; i < builder.iterations(); ++i) {
      if (halving) {
        schedule.HalvingDoubling(phases);
      } else {
        schedule.Ring(phases);
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status AddAllReduce(Builder& builder) { return AddPhases(builder, {true, true}); }
absl::Status AddReduceScatter(Builder& builder) { return AddPhases(builder, {true, false}); }
absl::Status AddAllGather(Builder& builder) { return AddPhases(builder, {false, true}); }

absl::Status AddAllToAll(Builder& builder) {
  ASSIGN_OR_RETURN(const Collective collective, BeginCollective(builder, 1));
  const Teams& teams = collective.teams;
  ASSIGN_OR_RETURN(const uint32_t window, builder.Number("window", 1, teams.size));
  RETURN_IF_ERROR(builder.Reserve(teams.hosts.size() * (teams.size - 1)));
  for (uint32_t team = 0; team < teams.count(); ++team) {
    Schedule schedule(builder, teams[team], collective.size);
    for (uint64_t left = builder.iterations(); left-- > 0;) {
      schedule.AllToAll(std::min(window, teams.size - 1), left > 0);
    }
  }
  return absl::OkStatus();
}

}  // namespace spraynic::workload
