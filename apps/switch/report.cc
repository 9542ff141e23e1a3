#include "apps/switch/report.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "apps/common/json_text.h"
#include "apps/switch/switch.h"
#include "lib/fabric/settings.h"

namespace spraynic::standalone {
namespace {

using Mode = SwitchConfig::Mode;

// Of the names and meanings of the fields. Adding one does not change it.
constexpr uint64_t kReportVersion = 1;

std::string ListOf(const std::vector<IpPrefix>& prefixes) {
  return absl::StrJoin(prefixes, ",",
                       [](std::string* out, auto& each) { *out += each.ToString(); });
}

const PortLayout& PortOfLink(const Layout& layout, uint16_t link) {
  return *std::ranges::find_if(layout.ports, [link](const PortLayout& port) {
    return link >= port.first_link && link < port.first_link + port.link_count;
  });
}

Record Info(const RunningSwitch& running) {
  const SwitchConfig& config = running.layout().config;
  const bool topology = config.mode == Mode::kTopology;
  return {{"version", kReportVersion},
          {"pid", static_cast<uint64_t>(getpid())},
          {"mode", topology                      ? "topology"
                   : config.mode == Mode::kShare ? "share"
                                                 : "switch"},
          {"topology", topology || config.has_topology ? ToString(config.fabric.topology) : ""},
          {"profile", config.profile ? config.profile->name() : ""},
          {"link_mbps", static_cast<uint64_t>(std::llround(config.fabric.link_gbps * 1e3))},
          {"buffer_bytes", config.buffer.bytes},
          {"down", absl::StrJoin(running.PartsDown(), " ")}};
}

Record Counters(const SwitchPipeline& pipeline) {
  Record record;
  for (size_t i = 0; i < kFabricCounterNames.size(); ++i) {
    const auto counter = static_cast<FabricCounter>(i);
    // These are counted by the rings of a local fabric.
    if (counter == FabricCounter::kDropRingFull || counter == FabricCounter::kDropNoMemory)
      continue;
    record.emplace_back(kFabricCounterNames[i], pipeline.counters()[counter]);
  }
  const PipelineCounters& own = pipeline.own_counters();
  record.insert(record.end(), {{"drop_too_big", own.drop_too_big},
                               {"drop_bad_source", own.drop_bad_source},
                               {"drop_local", own.drop_local},
                               {"icmp_errors", own.icmp_errors},
                               {"pfc_sent", own.pfc_sent},
                               {"pfc_received", own.pfc_received}});
  return record;
}

Record PortRecord(const RunningSwitch& running, size_t number) {
  const PortConfig& config = running.layout().ports[number].config;
  const DeviceCounters counters = running.device(number).ReadCounters();
  return {{"port", config.name},
          {"device", config.device},
          {"link", running.device(number).has_link() ? "up" : "down"},
          {"rx_frames", counters.rx_frames},
          {"rx_bytes", counters.rx_bytes},
          {"rx_ignored", counters.rx_ignored},
          {"rx_missed", counters.rx_missed},
          {"tx_frames", counters.tx_frames},
          {"tx_bytes", counters.tx_bytes},
          {"tx_dropped", counters.tx_dropped},
          {"tx_unresolved", counters.tx_unresolved}};
}

// port:NAME, or in a topology FROM>TO.
std::string QueueName(const Layout& layout, const SwitchLink& link) {
  if (link.port == SwitchLink::kInternal) return layout.topology->ChannelName(link.channel.queue());
  const PortLayout& port = PortOfLink(layout, link.port);
  if (port.link_count == 1) return "port:" + port.config.name;
  const uint32_t index = link.port - port.first_link;
  const uint32_t planes = port.link_count / port.wiring->hosts().size();
  return absl::StrCat("port:", port.config.name, "/host:", port.wiring->hosts()[index / planes],
                      "/plane:", index % planes);
}

std::vector<Record> Queues(const RunningSwitch& running) {
  const Layout& layout = running.layout();
  const TrafficManager& traffic = running.pipeline().traffic();
  std::vector<std::pair<uint32_t, const SwitchLink*>> shown;
  for (const auto& [id, link] : traffic.links()) {
    const bool of_device = link.port != SwitchLink::kInternal &&
                           layout.links[link.port].entrance.opposite_queue() == id &&
                           PortOfLink(layout, link.port).link_count <= kMaxPorts;
    if (of_device || link.peak_depth != 0) shown.emplace_back(id, &link);
  }
  std::ranges::sort(shown, {}, [](const auto& each) {
    return std::tuple(~each.second->queue.depth(), ~each.second->peak_depth, each.first);
  });
  std::vector<Record> records;
  records.reserve(shown.size());
  for (const auto& [id, link] : shown) {
    records.push_back({{"queue", QueueName(layout, *link)},
                       {"depth", link->queue.depth()},
                       {"control", link->queue.depth(QueueClass::kControl)},
                       {"headers", link->queue.depth(QueueClass::kTrimmed)},
                       {"data", link->queue.depth(QueueClass::kData)},
                       {"limit", traffic.Limit(link->sender)},
                       {"peak", link->peak_depth},
                       {"marked", link->marked},
                       {"trimmed", link->trimmed},
                       {"dropped", link->dropped},
                       {"pauses", link->pauses}});
  }
  return records;
}

std::string PlaceOf(const Layout& layout, const PortLayout& port) {
  const SwitchConfig& config = layout.config;
  if (config.mode == Mode::kOneSwitch) return ListOf(port.config.addresses);
  if (config.mode == Mode::kShare) {
    return port.wiring ? ListOf(config.shared_addresses) : absl::StrCat("plane ", port.first_link);
  }
  const std::optional<uint32_t> host = port.config.host;
  if (!host)
    return port.wiring ? absl::StrCat(port.wiring->hosts().size(), " hosts") : port.config.link;
  std::vector<IpPrefix> addresses = config.subnets;
  for (IpPrefix& each : addresses) each.address = each.AddressOf(*host);
  return absl::StrCat("host ", *host,
                      port.wiring ? "" : absl::StrCat(", plane ", *port.config.plane), ": ",
                      ListOf(addresses));
}

std::string NextHopsOf(const Layout& layout, const RouteEntry& entry) {
  return absl::StrJoin(entry.adjacencies, ", ", [&](std::string* out, const Adjacency& each) {
    absl::StrAppend(out, "port ", PortOfLink(layout, each.port).config.name);
    if (each.via < via::kFirstGateway) return;
    const neighbor::Hop& hop = layout.gateways[each.via - via::kFirstGateway];
    const IpAddress* address = std::get_if<IpAddress>(&hop);
    absl::StrAppend(
        out, " via ",
        address != nullptr ? address->ToString() : neighbor::MacText(std::get<MacAddress>(hop)));
  });
}

nlohmann::ordered_json ObjectOf(const Record& record) {
  nlohmann::ordered_json object;
  for (const auto& [name, value] : record) {
    std::visit([&member = object[name]](const auto& each) { member = each; }, value);
  }
  return object;
}

}  // namespace

Report Report::Of(const RunningSwitch& running) {
  Report report{Info(running), Counters(running.pipeline()), {}, Queues(running)};
  for (size_t i = 0; i < running.layout().ports.size(); ++i) {
    report.ports.push_back(PortRecord(running, i));
  }
  return report;
}

std::string Report::Json() const {
  nlohmann::ordered_json all = ObjectOf(info);
  all["counters"] = ObjectOf(counters);
  all["queues"] = all["ports"] = nlohmann::ordered_json::array();
  for (const Record& port : ports) all["ports"].push_back(ObjectOf(port));
  for (const Record& queue : queues) all["queues"].push_back(ObjectOf(queue));
  return JsonText(all) + "\n";
}

std::vector<Record> PortSummaries(const RunningSwitch& running) {
  const Layout& layout = running.layout();
  std::vector<Record> records;
  for (size_t i = 0; i < layout.ports.size(); ++i) {
    const PortLayout& port = layout.ports[i];
    const ethdev::Port* dpdk = running.dpdk_port(i);
    const uint32_t frame_size =
        dpdk != nullptr ? dpdk->traits().max_frame_size : port.wiring->place.max_frame_size;
    records.push_back({{"port", port.config.name},
                       {"device", port.config.device},
                       {"mac", dpdk != nullptr ? neighbor::MacText(dpdk->traits().mac) : ""},
                       {"mtu", frame_size - ethernet::kSize},
                       {"place", PlaceOf(layout, port)}});
  }
  return records;
}

std::vector<Record> RouteRecords(const RunningSwitch& running) {
  // By RouteEntry::Action.
  constexpr std::array kActions = {
      "forward",       "blackhole",        "local",      "hosts", "End",
      "End next-csid", "End replace-csid", "decapsulate"};
  std::vector<Record> records;
  for (const RouteEntry& entry : running.layout().routes->entries()) {
    records.push_back({{"prefix", entry.prefix.ToString()},
                       {"action", kActions.at(entry.action)},
                       {"next hops", NextHopsOf(running.layout(), entry)}});
  }
  return records;
}

Record SettingRecord(const RunningSwitch& running) {
  const SwitchConfig& config = running.layout().config;
  const auto on_off = [](bool on) { return on ? "on" : "off"; };
  Record record;
  for (const Field& field : Info(running)) {
    const std::string* text = std::get_if<std::string>(&field.second);
    if (text != nullptr && !text->empty()) record.push_back(field);
  }
  if (config.profile) record.emplace_back("scale", absl::StrCat(config.scale));
  record.insert(record.end(), {{"buffer-kib", config.buffer.bytes / 1024},
                               {"alpha", absl::StrCat(config.buffer.alpha)},
                               {"pfc", on_off(config.buffer.pfc)},
                               {"pfc-priority", uint64_t{config.buffer.pfc_priority}},
                               {"busy-poll", on_off(config.busy_poll)}});
  for (const FabricSetting& setting : FabricSettings()) {
    const FabricSetting::Value value = setting.get(running.fabric_config());
    const bool* flag = std::get_if<bool>(&value);
    record.emplace_back(
        setting.name, flag != nullptr
                          ? on_off(*flag)
                          : std::visit([](const auto& each) { return absl::StrCat(each); }, value));
  }
  return record;
}

std::string StatisticsText(const Report& report) {
  std::vector<Record> ports = report.ports;
  for (Record& port : ports)
    std::erase_if(port, [](const Field& each) { return each.first == "device"; });
  Record counters = report.counters;
  std::erase_if(counters, [](const Field& each) { return std::get<uint64_t>(each.second) == 0; });
  return AsTable(ports) + AsList(counters);
}

}  // namespace spraynic::standalone
