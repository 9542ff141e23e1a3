// A forwarder for tests.
#pragma once

#include <string>
#include <vector>

#include "lib/fabric/forwarder.h"
#include "tests/fabric/frames.h"

namespace spraynic::testing {

using Names = std::vector<std::string>;

// A forwarder with all that it needs, and frames carried through it at time 0.
struct FabricRig {
  explicit FabricRig(const FabricConfig& config = {.link_gbps = 0})
      : topology(config),
        memory(FabricState::SizeFor(config, topology)),
        state(topology, memory.data()),
        traffic(topology.switches().size()),
        forwarder(config, topology, state, counters, traffic, 1) {}

  TxFrame Frame(const FrameSpec& spec) const {
    return MakeFrame(topology.RouteBetween(spec.from, spec.to), spec);
  }

  // The switches passed, and then the host if one was reached.
  Names Walk(FrameView& view, const FrameSpec& spec) {
    Names path;
    Hop hop = forwarder.Enter(topology.Uplink(spec.from, spec.plane), view, 0);
    for (; hop.place == Hop::kSwitch; hop = forwarder.Forward(hop.node, view, 0)) {
      path.push_back(topology.PartName(topology.SwitchPart(hop.node)));
    }
    if (hop.place == Hop::kHost) path.push_back("host:" + std::to_string(hop.node));
    arrival_port = hop.port;
    return path;
  }
  Names Walk(TxFrame frame, const FrameSpec& spec) {
    FrameView view = FrameView::Of(frame);
    return Walk(view, spec);
  }
  Names Walk(const FrameSpec& spec) { return Walk(Frame(spec), spec); }

  // One frame through host 0's leaf on plane 0, which is switch 0.
  struct Passed {
    Hop hop;
    uint32_t size;
    uint8_t traffic_class;
  };
  Passed ThroughLeaf(const FrameSpec& spec, Ticks now = 0) {
    TxFrame frame = Frame(spec);
    FrameView view = FrameView::Of(frame);
    const Hop hop = forwarder.Forward(0, view, now);
    return {hop, view.size, TrafficClassOf(view)};
  }

  Topology topology;
  std::vector<uint8_t> memory;
  FabricState state;
  FabricCounters counters;
  std::vector<Traffic> traffic;
  Forwarder forwarder;
  uint32_t arrival_port = 0;  // Of the latest Walk.
};

}  // namespace spraynic::testing
