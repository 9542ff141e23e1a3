// The calls of spraynic.h.
#include <spraynic/spraynic.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <memory>
#include <thread>
#include <utility>

#include "lib/base/clock.h"
#include "lib/verbs/context.h"
#include "lib/verbs/qp.h"

namespace spraynic::verbs {
namespace {

constexpr auto kProbeCheckInterval = std::chrono::microseconds(20);

template <typename Entry, typename EntryAt>
int Fill(Entry* entries, size_t capacity, size_t* count, size_t total, EntryAt entry_at) {
  for (size_t index = 0; index < std::min(capacity, total); ++index) {
    entries[index] = entry_at(index);
  }
  *count = total;
  return 0;
}

// Each gives `step` the NIC to itself, and returns its errno value.
template <typename Step>
int WithNic(const char* call, ibv_context* context, Step step) {
  const Context& owner = Context::Of(context);
  if (const int error = ErrnoOf(call, owner.CheckOwned())) return error;
  return step(*owner.device().Lock());
}

template <typename Step>
int WithConnection(const char* call, ibv_qp* qp, Step step) {
  return WithNic(call, qp->context, [&](Nic& nic) {
    Connection* connection = Qp::Of(qp).pair().connection();
    return connection == nullptr ? EINVAL : step(nic, *connection);
  });
}

// Gives `step` EV number `index`.
template <typename Step>
int WithEv(const char* call, ibv_qp* qp, size_t index, Step step) {
  return WithConnection(call, qp, [&](Nic& nic, Connection& connection) {
    connection.KeepPaths();
    const std::optional<SprayedPaths> paths = connection.Paths();
    if (!paths || index >= paths->evs.size()) return EINVAL;
    return step(nic, connection, paths->evs.At(index));
  });
}

spraynic_ev_state PublicState(EvState state) {
  switch (state) {
    case EvState::kGood:
      return SPRAYNIC_EV_GOOD;
    case EvState::kSkip:
      return SPRAYNIC_EV_SKIP;
    case EvState::kAssumedBad:
      return SPRAYNIC_EV_ASSUMED_BAD;
    case EvState::kDenied:
      break;
  }
  return SPRAYNIC_EV_DENIED;
}

spraynic_ev DescribeEv(const SprayedPaths& paths, size_t index) {
  const Ev chosen = paths.evs.At(index);
  const Path path = paths.map.PathOf(chosen);
  spraynic_ev ev{
      .entropy = path.entropy, .plane = path.port, .state = PublicState(paths.evs.StateOf(chosen))};
  StoreSegment(ev.usids, path.usids);
  StoreSegment(ev.segment, path.segment);
  return ev;
}

spraynic_qp_status PublicStatus(const ConnectionStatus& status) {
  return {.next_psn = status.next_psn,
          .acked_psn = status.acked_psn,
          .expected_psn = status.expected_psn,
          .window_packets = status.window_packets,
          .congestion_window = status.congestion_window,
          .inflight = status.inflight,
          .rtt_ns = static_cast<uint64_t>(status.round_trip),
          .retransmits = status.retransmits,
          .state_bytes = status.state_bytes};
}

std::optional<Nanos> AwaitProbe(Device& device, std::unique_ptr<PathProbe> probe,
                                uint64_t timeout_ns) {
  for (const Nanos start = MonotonicNow();; std::this_thread::sleep_for(kProbeCheckInterval)) {
    const Device::Access nic = device.Lock();
    const Nanos now = MonotonicNow();
    nic->Poll(now);
    const std::optional<Nanos> rtt = probe->round_trip();
    if (rtt || static_cast<uint64_t>(now - start) >= timeout_ns) {
      probe.reset();  // While the NIC is locked.
      return rtt;
    }
  }
}

}  // namespace

extern "C" {

int spraynic_query_counters(ibv_context* context, spraynic_counter* counters, size_t capacity,
                            size_t* count) {
  return WithNic(__func__, context, [&](const Nic& nic) {
    return Fill(counters, capacity, count, kCounterCount, [&](size_t index) {
      const auto counter = static_cast<Counter>(index);
      return spraynic_counter{CounterName(counter), nic.counters()[counter]};
    });
  });
}

int spraynic_query_planes(ibv_context* context, spraynic_plane* planes, size_t capacity,
                          size_t* count) {
  return WithNic(__func__, context, [&](const Nic& nic) {
    return Fill(planes, capacity, count, nic.link().port_count, [&](size_t index) {
      const PortCounters& port = nic.counters().ports[index];
      return spraynic_plane{port.tx_frames.value(), port.tx_bytes.value(), port.rx_frames.value(),
                            port.rx_bytes.value(), HasPort(nic.live_ports(), index)};
    });
  });
}

int spraynic_count_completions(ibv_context* context, uint32_t qp_num, size_t* count) {
  return WithNic(__func__, context, [&](const Nic& nic) {
    const QueuePair* qp = nic.FindQp(qp_num);
    if (qp == nullptr) return EINVAL;
    *count = qp->CountCompletions();
    return 0;
  });
}

int spraynic_query_qp(ibv_qp* qp, spraynic_qp_status* status) {
  return WithConnection(__func__, qp, [&](Nic&, const Connection& connection) {
    *status = PublicStatus(connection.Status());
    return 0;
  });
}

int spraynic_query_evs(ibv_qp* qp, spraynic_ev* evs, size_t capacity, size_t* count) {
  return WithConnection(__func__, qp, [&](Nic&, Connection& connection) {
    connection.KeepPaths();
    const std::optional<SprayedPaths> paths = connection.Paths();
    return Fill(evs, capacity, count, paths ? paths->evs.size() : 0,
                [&](size_t index) { return DescribeEv(*paths, index); });
  });
}

int spraynic_deny_ev(ibv_qp* qp, size_t index, int denied) {
  return WithEv(__func__, qp, index, [&](Nic&, Connection& connection, Ev ev) {
    return connection.SetDenied(ev, denied != 0) ? 0 : EINVAL;
  });
}

int spraynic_probe_ev(ibv_qp* qp, size_t index, uint64_t timeout_ns, uint64_t* rtt_ns) {
  std::unique_ptr<PathProbe> probe;
  const int error = WithEv(__func__, qp, index, [&](Nic& nic, Connection& connection, Ev ev) {
    const Nanos now = MonotonicNow();
    probe = connection.Probe(ev, now);
    nic.Poll(now);
    return 0;
  });
  if (error != 0) return error;
  const std::optional<Nanos> rtt =
      AwaitProbe(Context::Of(qp->context).device(), std::move(probe), timeout_ns);
  if (!rtt) return ETIMEDOUT;
  *rtt_ns = *rtt;
  return 0;
}

}  // extern "C"

}  // namespace spraynic::verbs
