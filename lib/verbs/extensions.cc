// The calls of spraynic.h.
#include <spraynic/spraynic.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <thread>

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
    mrc::Connection* connection = Qp::Of(qp).pair().mrc();
    return connection == nullptr ? EINVAL : step(nic, *connection);
  });
}

// A QP has EVs only while it can send.
size_t EvCount(mrc::Connection& connection) {
  return connection.requester() == nullptr ? 0 : connection.requester()->evs().size();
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

Path PathAt(mrc::Connection& connection, size_t index) {
  return connection.channel().paths().PathOf(connection.requester()->evs().At(index));
}

spraynic_ev DescribeEv(mrc::Connection& connection, size_t index) {
  const EvSet& evs = connection.requester()->evs();
  const Path path = PathAt(connection, index);
  spraynic_ev ev{.entropy = path.entropy,
                 .plane = path.port,
                 .state = PublicState(evs.StateOf(evs.At(index)))};
  StoreSegment(ev.usids, path.usids);
  StoreSegment(ev.segment, path.segment);
  return ev;
}

spraynic_qp_status DescribeQp(mrc::Connection& connection) {
  spraynic_qp_status status{.expected_psn = connection.responder().tracker().expected() & kMask24,
                            .state_bytes = connection.state_bytes()};
  if (const mrc::Requester* requester = connection.requester()) {
    status.next_psn = requester->window().next() & kMask24;
    status.acked_psn = (requester->window().oldest() - 1) & kMask24;
    status.window_packets = requester->window().limit();
    status.congestion_window = requester->congestion().window();
    status.inflight = std::max<int64_t>(requester->congestion().inflight(), 0);
    status.rtt_ns = requester->round_trip();
    status.retransmits = requester->retransmit_count();
  }
  return status;
}

std::optional<Nanos> AwaitProbe(Device& device, uint16_t id, uint64_t timeout_ns) {
  for (const Nanos start = MonotonicNow();; std::this_thread::sleep_for(kProbeCheckInterval)) {
    const Device::Access nic = device.Lock();
    const Nanos now = MonotonicNow();
    nic->Poll(now);
    const std::optional<Nanos> rtt = nic->endpoint().ProbeResult(id);
    if (rtt || static_cast<uint64_t>(now - start) >= timeout_ns) {
      nic->endpoint().EndProbe(id);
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

int spraynic_query_qp(ibv_qp* qp, spraynic_qp_status* status) {
  return WithConnection(__func__, qp, [&](Nic&, mrc::Connection& connection) {
    *status = DescribeQp(connection);
    return 0;
  });
}

int spraynic_query_evs(ibv_qp* qp, spraynic_ev* evs, size_t capacity, size_t* count) {
  return WithConnection(__func__, qp, [&](Nic&, mrc::Connection& connection) {
    return Fill(evs, capacity, count, EvCount(connection),
                [&](size_t index) { return DescribeEv(connection, index); });
  });
}

int spraynic_deny_ev(ibv_qp* qp, size_t index, int denied) {
  return WithConnection(__func__, qp, [&](Nic&, mrc::Connection& connection) {
    if (index >= EvCount(connection)) return EINVAL;
    EvSet& evs = connection.requester()->evs();
    if (denied != 0) return evs.Deny(evs.At(index)) ? 0 : EINVAL;
    evs.Allow(evs.At(index));
    return 0;
  });
}

int spraynic_probe_ev(ibv_qp* qp, size_t index, uint64_t timeout_ns, uint64_t* rtt_ns) {
  uint16_t id = 0;
  const int error = WithConnection(__func__, qp, [&](Nic& nic, mrc::Connection& connection) {
    if (index >= EvCount(connection)) return EINVAL;
    const Nanos now = MonotonicNow();
    id = nic.endpoint().StartProbe(connection.channel(), PathAt(connection, index), now);
    nic.Poll(now);
    return 0;
  });
  if (error != 0) return error;
  const std::optional<Nanos> rtt = AwaitProbe(Context::Of(qp->context).device(), id, timeout_ns);
  if (!rtt) return ETIMEDOUT;
  *rtt_ns = *rtt;
  return 0;
}

}  // extern "C"

}  // namespace spraynic::verbs
