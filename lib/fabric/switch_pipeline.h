// A switch, or a whole topology, between ports: the forwarding function with real queues, ICMP
// errors and faults. It does no I/O and reads no clock.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "lib/fabric/forwarder.h"
#include "lib/fabric/icmp_error.h"
#include "lib/fabric/impairer.h"
#include "lib/fabric/traffic_manager.h"
#include "lib/fabric/usid_shortcuts.h"

namespace spraynic {

// A link with one end outside.
struct PipelinePort {
  Channel entrance;
  uint32_t max_frame_size = kMaxFrameSize;
  double gbps = 10;  // Of the device, which sets the length of a PFC quantum.
  bool last_hop = true;
  std::vector<IpAddress> addresses;  // The first of each family is the source of ICMP errors.
  // Where all that comes in goes, unchanged, instead of being routed. Only on a lone switch.
  std::optional<Adjacency> patch;
};

// Takes the frames that had to wait, and those that the switch made. It must copy what it keeps.
class PipelineOutput {
 public:
  virtual ~PipelineOutput() = default;

  virtual void Send(uint16_t port, const Transit& transit) = 0;
  // Offers a packet for one of the switch's own addresses. False if it has no use for it.
  virtual bool Accept(uint16_t port, const FrameView& frame) = 0;
};

// Beyond the FabricCounters.
struct PipelineCounters {
  uint64_t drop_too_big = 0;
  uint64_t drop_bad_source = 0;
  uint64_t drop_local = 0;
  uint64_t icmp_errors = 0;
  uint64_t pfc_sent = 0;
  uint64_t pfc_received = 0;
};

class SwitchPipeline {
 public:
  // A frame that may leave at once, from where it lies.
  struct Exit {
    explicit operator bool() const { return port != SwitchLink::kInternal; }

    uint16_t port = SwitchLink::kInternal;
    Via via = via::kPeer;
  };

  // The topology, the routes and the output must outlive it.
  SwitchPipeline(const FabricConfig& config, const BufferConfig& buffer, const Topology& topology,
                 const RouteTable& routes, std::vector<PipelinePort> ports, PipelineOutput& output,
                 uint64_t seed);

  // Takes a whole frame that came in at the time of the latest Advance, and edits it in place. With
  // no Exit it has been dropped or copied.
  [[gnu::always_inline]] Exit Receive(uint16_t port, FrameView& frame) {
    const Port& in = ports_[port];
    if (!IsWholePacket(frame)) [[unlikely]]
      return ReceiveOther(port, frame);
    if (in.takes_shortcuts && frame.is_ipv6()) {
      if (const Exit exit = Shortcut(frame)) [[likely]]
        return exit;
    }
    if (!forwarder_.Arrive(in.spec.entrance)) [[unlikely]]
      return {};
    return Walk(in.spec.entrance.node, frame, port, in.inward, now_);
  }

  // Moves the frames that are waiting as far as they get by `now`.
  void Advance(Nanos now);
  Nanos NextDeadline() const;

  // Frames for a blocked port wait in its queue.
  void SetBlocked(uint16_t port, bool blocked) {
    traffic_.SetBlocked(*ports_[port].outward, blocked, now_);
  }
  // False if PFC can stay lossless only by leaving the port unread.
  bool CanReceive(uint16_t port) const { return !TrafficManager::Overrun(*ports_[port].inward); }

  // Tells the sender of a frame that had an Exit that its next hop does not answer.
  void ReportUnreachable(uint16_t first_port, const FrameView& frame) {
    SendError(first_port, frame, {IcmpError::kAddressUnreachable});
  }

  FabricState& state() { return state_; }
  const FabricState& state() const { return state_; }
  const TrafficManager& traffic() const { return traffic_; }
  const FabricCounters& counters() const { return counters_; }
  const PipelineCounters& own_counters() const { return own_counters_; }
  void ClearCounters();

 private:
  struct Port {
    SwitchLink* inward;
    SwitchLink* outward;
    bool takes_shortcuts;
    PipelinePort spec;
  };

  [[gnu::always_inline]] bool LeavesAtOnce(const Port& out, const FrameView& frame) const {
    return out.outward->idle() && frame.size <= out.spec.max_frame_size && !state_.impaired();
  }

  // Does what Walk would with a uSID frame that meets nothing unusual, and leaves any other alone.
  [[gnu::always_inline]] Exit Shortcut(const FrameView& frame) const {
    const Adjacency* next = shortcuts_.Find(frame);
    if (next == nullptr || !state_.healthy() || !LeavesAtOnce(ports_[next->port], frame) ||
        Ipv6SourceScope(frame) != SourceScope::kAnywhere || !SpendIpv6Hop(frame)) {
      return {};
    }
    UsidAddress(frame).Shift();
    return {next->port, next->via};
  }

  // Links with no rate or delay need no queue, so a frame crosses any number of them here.
  [[gnu::always_inline]] Exit Walk(uint32_t node, FrameView& frame, uint16_t first_port,
                                   SwitchLink* came_by, Ticks now) {
    const std::optional<Adjacency>& patch = ports_[first_port].spec.patch;
    for (;;) {
      const Egress egress =
          patch ? Egress{lone_ports_, patch->port, patch->via} : forwarder_.Route(node, frame);
      if (!egress) [[unlikely]]
        return Refuse(first_port, frame, egress.refusal);
      if (!patch && SourceScopeOf(frame) != SourceScope::kAnywhere) [[unlikely]]
        return RefuseSource(first_port, frame);
      const Channel channel = egress.channel();
      if (!forwarder_.Depart(node, channel, frame)) return {};
      const uint16_t port = port_of_queue_[channel.queue()];
      if (port == SwitchLink::kInternal) {
        if (!shaped_ && !channel.to_host) {
          node = channel.node;
          continue;
        }
      } else if (!shaped_ && LeavesAtOnce(ports_[port], frame)) [[likely]] {
        return {port, egress.via};
      }
      return Queue(node, channel, {frame, came_by, first_port, egress.via}, now);
    }
  }

  Exit Queue(uint32_t node, const Channel& channel, const Transit& transit, Ticks now);
  void Leave(const TrafficManager::Arrival& arrival);
  Exit ReceiveOther(uint16_t port, const FrameView& frame);
  Exit Refuse(uint16_t first_port, const FrameView& frame, Refusal refusal);
  Exit RefuseSource(uint16_t first_port, const FrameView& frame);
  Exit RefuseTooBig(uint16_t first_port, const FrameView& frame, uint32_t max_frame_size);
  void SendError(uint16_t port, const FrameView& frame, IcmpError error);
  void SendPause(uint16_t port, bool pause);
  Ticks PauseTime(uint16_t port, uint16_t quanta) const;
  Exit Drop(FabricCounter reason) {
    counters_.Add(reason);
    return {};
  }

  const bool shaped_;
  const BufferConfig buffer_;
  const PortGroup* const lone_ports_;
  const UsidShortcuts shortcuts_;
  PipelineOutput& output_;
  std::vector<uint8_t> state_memory_;
  FabricState state_;
  FabricCounters counters_;
  PipelineCounters own_counters_;
  std::vector<Traffic> switch_traffic_;
  Forwarder forwarder_;
  Impairer impairer_;
  TrafficManager traffic_;
  std::vector<Port> ports_;
  std::vector<uint16_t> port_of_queue_;
  Ticks now_ = 0;
  Ticks errors_paid_until_ = 0;
};

}  // namespace spraynic
