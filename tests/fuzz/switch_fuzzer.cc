// Frames through the switch's link layer and pipeline, and through a fabric's forwarder.
#include <deque>
#include <utility>

#include "apps/switch/link_layer.h"
#include "lib/fabric/pfc.h"
#include "lib/fabric/settings.h"
#include "tests/fabric/rig.h"
#include "tests/fuzz/neighbor_frames.h"
#include "tests/fuzz/repair.h"
#include "tests/support/status.h"
#include "tests/switch/layout_of.h"
#include "tests/switch/packets.h"

namespace spraynic::testing {
namespace {

using standalone::Layout;
using standalone::LinkLayer;

// An input is the number of a layout, and then frames. Each follows this and a byte of options.
const std::string kSeparator = "FRAME";
constexpr uint8_t kPortMask = 3, kAsItIs = 4, kKeepLengths = 8, kRepeat = 16, kThenWait = 32,
                  kToggleBlock = 64, kSmallPorts = 128;
constexpr int kRepeats = 12;
constexpr int kMostEvents = 10'000;

const std::string kRouter = R"(
    port = [{device = 'a', address = ['10.0.1.254/24', 'fd00:1::fe/64']},
            {device = 'b', address = ['10.0.2.254/24', 'fd00:2::fe/64']},
            {device = 'c', peer-mac = '02:00:00:00:00:09', last-hop = false}]
    route = [{prefix = '0.0.0.0/0', via = ['10.0.1.1', '10.0.2.1']},
             {prefix = 'fcbb::/16', port = [1, 2]},
             {prefix = '10.9.0.0/16', blackhole = true}]
    sid = [{prefix = 'fcbb:bb00:1::/48', behavior = 'uN', block-bits = 40},
           {prefix = 'fcbb:bb00:2::/48', behavior = 'uA', via = 'fd00:2::1'},
           {prefix = 'fcbb:bb00:3::/48', behavior = 'uDT'},
           {prefix = 'fcbb:bb00:4::/48', behavior = 'uDX', port = 2},
           {prefix = 'fcbb:bb00:5::/48', behavior = 'End'},
           {prefix = 'fcbb:bb00:6::/48', behavior = 'End.X', port = 1},
           {prefix = 'fcbb:bb00:7::/80', behavior = 'End', flavor = 'replace-csid'},
           {prefix = 'fcbb:bb00:8::/64', behavior = 'End', flavor = 'replace-csid'}])";
const std::string kTopology = R"(
    topology = 'multiplane:planes=1,radix=4'
    port = [{device = 'a', host = 0}, {device = 'b', host = 1}, {device = 'c', host = 2}])";
// Its table of shortcuts is slow to build, so only this one first byte chooses it.
constexpr uint8_t kShortcutLayout = 0x7f;
const std::string kShortcuts = R"(
    port = [{device = 'a'}, {device = 'b'}]
    route = [{prefix = 'fcbb::/16', port = 1}]
    sid = [{prefix = 'fcbb:bb00:1::/48', behavior = 'uN'}])";
const std::string kShared = R"(
    share = 'nic'
    address = '10.0.1.254/24,fd00:1::fe/64'
    gateway = '10.0.1.1'
    port = [{device = 'a'}])";
const std::string kSlow = "link-gbps = 1\nhop-us = 1\nqueue-kib = 9\n";
const std::string kImpaired = "duplicate = 0.2\ncorrupt = 0.2\ntrim = 0.2\nreorder = 0.2\n";

const std::vector<Layout>& Layouts() {
  static const std::vector<Layout> layouts = [] {
    const std::vector<std::string> files = {
        kRouter,
        kSlow + kImpaired + kRouter,
        kSlow + "pfc = true" + kRouter,
        kTopology,
        kSlow + "decapsulate = true\nforwarding = 'structured'" + kTopology,
        kShared};
    std::vector<Layout> all(files.size());
    std::ranges::transform(files, all.begin(), [](auto& file) { return Must(LayoutOf(file)); });
    return all;
  }();
  return layouts;
}

// What the switch's devices do, with no DPDK.
class Chassis final : PipelineOutput {
 public:
  Chassis(const Layout& layout, bool small_ports)
      : pipeline_(layout.config.fabric, layout.config.buffer, *layout.topology, *layout.routes,
                  Limited(layout.links, small_ports ? 150 : kMaxFrameSize), *this, 1),
        largest_(small_ports ? 150 : kMaxFrameSize),
        blocked_(layout.links.size()) {
    for (size_t port = 0; port < layout.ports.size() && !layout.ports[port].wiring; ++port) {
      link_layers_.emplace_back(layout, port, kSwitchMac, port == 1);
    }
    pipeline_.Advance(now_);
  }

  void Offer(const Data& frame, uint8_t options) {
    const uint16_t port = (options & kPortMask) % blocked_.size();
    if ((options & kToggleBlock) != 0) SetBlocked((port + 1) % blocked_.size());
    for (int left = (options & kRepeat) != 0 ? kRepeats : 1; left > 0; --left) Receive(frame, port);
    if ((options & kThenWait) == 0) return;
    RunUntil(now_ + kSecond);
    for (LinkLayer& link_layer : link_layers_) link_layer.TakeOutput();
  }

  void End() {
    for (size_t port = 0; port < blocked_.size(); ++port) {
      if (blocked_[port]) SetBlocked(port);
    }
    RunUntil(now_ + 100 * kSecond);
    EXPECT_EQ(pipeline_.NextDeadline(), kNever);
    for (const auto& [queue, link] : pipeline_.traffic().links()) {
      EXPECT_EQ(link.carrying + link.held, 0) << "queue " << queue << " never empties";
    }
  }

 private:
  static std::vector<PipelinePort> Limited(std::vector<PipelinePort> links, uint32_t size) {
    for (PipelinePort& link : links) link.max_frame_size = size;
    return links;
  }

  void SetBlocked(uint16_t port) {
    blocked_[port].flip();
    pipeline_.SetBlocked(port, blocked_[port]);
  }

  void Receive(Data frame, uint16_t port) {
    if (!pipeline_.CanReceive(port)) return;
    const bool screened = port < link_layers_.size();
    if (screened && link_layers_[port].Screen(frame, now_) != LinkLayer::Verdict::kSwitch) return;
    const auto size = static_cast<uint32_t>(frame.size());
    FrameView view{frame.data(), size, size};
    if (const SwitchPipeline::Exit exit = pipeline_.Receive(port, view)) {
      Send(exit.port, {view, nullptr, port, exit.via});
    }
  }

  void RunUntil(Nanos end) {
    for (int events = 0; now_ < end; ++events) {
      ASSERT_LT(events, kMostEvents) << "frames go round for good";
      pipeline_.Advance(now_ = std::clamp(pipeline_.NextDeadline(), now_, end));
    }
  }

  void Send(uint16_t port, const Transit& transit) override {
    Data copy(transit.frame.bytes, transit.frame.bytes + transit.frame.size);
    const FrameView view{copy.data(), transit.frame.header_size, transit.frame.size};
    EXPECT_LE(view.size, largest_);
    if (FrameView whole = view; !pipeline_.state().impaired() && !IsWholePacket(whole)) {
      EXPECT_EQ(Load16(&copy[ethernet::kType]), pfc::kEthernetType) << "a broken packet leaves";
    }
    if (port < link_layers_.size() && link_layers_[port].Address(view, transit.via, now_) ==
                                          LinkLayer::Addressing::kUnreachable) {
      pipeline_.ReportUnreachable(transit.first_port, view);
    }
  }
  bool Accept(uint16_t port, const FrameView& frame) override {
    return port < link_layers_.size() && link_layers_[port].Answer({frame.bytes, frame.size});
  }

  SwitchPipeline pipeline_;
  uint32_t largest_;
  std::vector<bool> blocked_;
  std::deque<LinkLayer> link_layers_;
  Nanos now_ = kSecond;
};

// A fabric has only a frame's headers in memory, and a hop limit ends every loop.
void CrossFabric(Data headers, FabricRig& fabric) {
  FrameView view{headers.data(), static_cast<uint32_t>(headers.size()), kMaxFrameSize};
  Hop hop = fabric.forwarder.Enter(fabric.topology.Uplink(0, 0), view, 0);
  for (size_t hops = 0; hop.place == Hop::kSwitch; ++hops) {
    ASSERT_LT(hops, 256 * (1 + headers.size() / ipv4::kSize));
    hop = fabric.forwarder.Forward(hop.node, view, 0);
  }
  if (hop.place == Hop::kHost) EXPECT_LT(hop.node, fabric.topology.host_count());
}

// With no link rate they keep no state, and so can serve every input.
FabricRig& StatelessFabric(size_t number) {
  static std::deque<FabricRig> fabrics = [] {
    std::deque<FabricRig> all;
    for (const char* spec : {"multiplane:planes=2,radix=4", "fat-tree:k=4", "zcube:n=3",
                             "torus:x=3,y=3,z=3", "dragonfly:p=2,a=2,h=1", "rail-only"}) {
      const FabricConfig defaults{.link_gbps = 0, .hop_delay = 0, .decapsulate = all.size() == 1};
      all.emplace_back(Must(ParseFabricSpec(spec, defaults)));
    }
    return all;
  }();
  return fabrics[number % fabrics.size()];
}

std::vector<Data> SwitchFrames(size_t layout) {
  const Header data{.traffic_class = TrafficClass(kDscp.trimmable, ecn::kCapable)};
  const pfc::Frame pause = pfc::MakeFrame(BufferConfig().pfc_priority, 100);
  std::vector<Data> frames = {{pause.begin(), pause.end()},
                              Framed(Packet("10.0.2.1", Udp(0xc000, 900), data)),
                              Framed(Packet("fd00:2::1", Udp(), {.hops = 1})),
                              Framed(Packet("10.9.0.1"))};
  for (int sid = 1; sid <= 8; ++sid) {
    const std::string prefix = absl::StrCat("fcbb:bb00:", sid);
    frames.push_back(Framed(Packet(prefix + ":9::", Packet("fd00:2::1"), data)));
    frames.push_back(Framed(Packet(
        prefix + "::", Srh({"fcbb:bb00:3::", "fcbb:bb00:9::"}, sid % 3, Packet("10.0.2.1")))));
  }
  for (const char* own : {"10.0.1.254", "fd00:1::fe"}) {
    std::ranges::move(NeighborFrames({Ip(own), kSwitchMac}), std::back_inserter(frames));
  }
  for (const EvMode mode : kEvModes) {
    for (const Topology* topology :
         {&StatelessFabric(layout).topology, Layouts()[3].topology.get()}) {
      const FrameSpec spec{.to = 2, .payload_size = 8, .mode = mode, .ipv4 = layout % 2 == 0};
      const TxFrame frame = MakeFrame(topology->RouteBetween(0, 2), spec);
      Data& bytes = frames.emplace_back(frame.size());
      frame.WriteTo(bytes.data());
      StoreRaw(&bytes[ethernet::kDestination], kSwitchMac);
    }
  }
  return frames;
}

}  // namespace

Corpus MakeCorpus() {
  Corpus corpus{.words = {kSeparator}, .longest = 2000};
  const Data separator(kSeparator.begin(), kSeparator.end());
  for (size_t layout = 0; layout < Layouts().size(); ++layout) {
    for (const Data& frame : SwitchFrames(layout)) {
      corpus.Add(layout, Data{frame.size() > 500 ? kRepeat : uint8_t{0}} + frame);
      corpus.Add(layout, Data{kThenWait} + frame + separator + Data{1 | kThenWait} + frame);
    }
  }
  corpus.Add(kShortcutLayout, Data{0} + Framed(Packet("fcbb:bb00:1:9::")));
  return corpus;
}

void Fuzz(Bytes input) {
  const size_t number = (input[0] & ~kSmallPorts) % Layouts().size();
  static const Layout shortcuts = Must(LayoutOf(kShortcuts));
  Chassis chassis(input[0] == kShortcutLayout ? shortcuts : Layouts()[number],
                  (input[0] & kSmallPorts) != 0);
  for (Bytes rest = input.subspan(1); !rest.empty();) {
    const uint8_t options = rest[0];
    const auto separator = std::ranges::search(rest.subspan(1), kSeparator);
    Data frame(rest.begin() + 1, separator.begin());
    rest = {separator.end(), rest.end()};
    if ((options & kAsItIs) == 0) Repair(frame, (options & kKeepLengths) != 0);
    chassis.Offer(frame, options);
    CrossFabric(std::move(frame), StatelessFabric(number));
  }
  chassis.End();
}

}  // namespace spraynic::testing
