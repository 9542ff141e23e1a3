#include "apps/switch/fabric_device.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "lib/base/status.h"

namespace spraynic::standalone {

FabricDevice::FabricDevice(std::unique_ptr<SwitchEnd> end, const Layout& layout, size_t number,
                           Backplane& backplane)
    : end_(std::move(end)),
      layout_(layout),
      port_(layout.ports[number]),
      backplane_(backplane),
      planes_(port_.link_count / port_.wiring->hosts().size()) {
  uint16_t link = port_.first_link;
  for (const uint32_t host : port_.wiring->hosts()) {
    first_link_of_host_[host] = std::exchange(link, link + planes_);
  }
}

size_t FabricDevice::Poll() {
  std::erase_if(overrun_, [this](uint16_t link) { return backplane_.pipeline->CanReceive(link); });
  if (!overrun_.empty()) return 0;
  std::array<RxFrame, 32> burst;
  const size_t count = end_->Receive(burst, backplane_.now);
  if (count == 0) return 0;
  for (const RxFrame& frame : std::span(burst).first(count)) Forward(frame);
  end_->Release();
  return count;
}

void FabricDevice::Forward(const RxFrame& received) {
  const uint32_t size = received.bytes.size();
  ++counters_.rx_frames;
  counters_.rx_bytes += size;
  const auto host = first_link_of_host_.find(SwitchEnd::SenderOf(received));
  if (host == first_link_of_host_.end() || received.port >= planes_) {
    ++counters_.rx_ignored;
    return;
  }
  const uint16_t link = host->second + received.port;
  FrameView frame{const_cast<uint8_t*>(received.bytes.data()), size, size};
  if (const SwitchPipeline::Exit exit = backplane_.pipeline->Receive(link, frame)) {
    backplane_.device_of_link[exit.port]->Send(exit.port, {frame, nullptr, link, exit.via});
  } else if (!backplane_.pipeline->CanReceive(link)) {
    overrun_.push_back(link);
  }
}

void FabricDevice::Send(uint16_t link, const Transit& transit) {
  if (transit.via == via::kAddressed) return;  // A NIC has no use for ICMP or PFC.
  const uint32_t index = link - port_.first_link;
  const uint32_t host = port_.wiring->hosts()[index / planes_];
  const FrameView& frame = transit.frame;
  const SwitchEnd::Sent sent =
      end_->Send(host, index % planes_, {frame.bytes, frame.size}, backplane_.now);
  ++(sent.delivered ? counters_.tx_frames : counters_.tx_dropped);
  counters_.tx_bytes += sent.delivered ? frame.size : 0;
  if (!sent.full || std::ranges::count(full_, *sent.full) != 0) return;
  full_.push_back(*sent.full);
  SetBlocked(host, true);
}

// The planes of a host share one ring to each program.
void FabricDevice::SetBlocked(uint32_t host, bool blocked) {
  const uint16_t first = first_link_of_host_.at(host);
  for (uint32_t plane = 0; plane < planes_; ++plane) {
    backplane_.pipeline->SetBlocked(first + plane, blocked);
  }
}

bool FabricDevice::Flush() {
  end_->Flush();
  std::erase_if(full_, [this](NextHop program) {
    if (!end_->HasRoom(program, backplane_.now)) return false;
    SetBlocked(HostIn(program), false);
    return true;
  });
  for (const NextHop program : full_) SetBlocked(HostIn(program), true);
  return !full_.empty();
}

absl::Status FabricDevice::PublishLinks() const {
  LocalFabric& fabric = end_->fabric();
  const Topology& topology = fabric.topology();
  const auto is_live = [this](uint16_t link) {
    return backplane_.pipeline->state().Passable(layout_.links[link].entrance);
  };
  std::vector<std::string> failed, repaired;
  for (const auto& [host, first] : first_link_of_host_) {
    for (uint32_t plane = 0; plane < planes_; ++plane) {
      const std::optional<Adjacency>& patch = layout_.links[first + plane].patch;
      const bool live = is_live(first + plane) && (!patch || is_live(patch->port));
      const Channel uplink = topology.Uplink(host, plane);
      if (live == fabric.state().Passable(uplink)) continue;
      (live ? repaired : failed).push_back(topology.PartName(topology.LinkPart(uplink.link)));
    }
  }
  if (!failed.empty()) RETURN_IF_ERROR(fabric.SetUp(failed, false));
  return repaired.empty() ? absl::OkStatus() : fabric.SetUp(repaired, true);
}

}  // namespace spraynic::standalone
