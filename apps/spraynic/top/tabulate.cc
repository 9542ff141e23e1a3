// What each table holds.
#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "apps/spraynic/top/watch.h"

namespace spraynic::top {
namespace {

using enum Column::Unit;

constexpr Column kPid{"pid", "PID", kWhole};
constexpr Column kTx{"tx_gbps", "TX-Gb/s", kHundredths};
constexpr Column kRx{"rx_gbps", "RX-Gb/s", kHundredths};
constexpr Column kResends{"retransmits_per_second", "RETX/s", kCount};
constexpr Column kDrops{"drops_per_second", "DROP/s", kCount};
constexpr Column kHealth{"health", "HEALTH"};

constexpr auto kDeviceColumns = std::to_array<Column>({
    kPid,
    {"program", "PROGRAM", kText, 2},
    {"queue", "QUEUE", kWhole, 6},
    {"address", "ADDRESS", kText, 3},
    {"qps", "QPS", kCount, 4},
    kTx,
    kRx,
    kResends,
    kDrops,
    {"planes", "PLANES"},
    {"health", "HEALTH", kText, 1},
    {"description", "WHERE", kText, 5},
});
constexpr auto kQpColumns = std::to_array<Column>({
    kPid,
    {"qpn", "QPN", kHex},
    {"type", "TYPE", kText, 7},
    {"transport", "VIA", kText, 2},
    {"state", "STATE", kText, 1},
    {"peer", "PEER", kText, 4},
    {"peer_qpn", "PEER-QPN", kHex, 10},
    kTx,
    kRx,
    {"unfinished", "POSTED", kCount, 8},
    {"window_packets", "WINDOW", kCount, 9},
    {"cwnd_bytes", "CWND", kBytes},
    {"inflight_bytes", "FLIGHT", kBytes, 5},
    {"rtt_us", "RTT-us", kTenths},
    kResends,
    {"retransmits", "RETX", kCount, 3},
    {"bad_evs", "BAD-EVS", kCount, 6},
});
constexpr auto kPlaneColumns = std::to_array<Column>({
    kPid,
    {"address", "ADDRESS", kText, 2},
    {"plane", "PLANE", kWhole},
    kHealth,
    kTx,
    kRx,
    {"tx_frames_per_second", "TX-fr/s", kCount, 1},
    {"rx_frames_per_second", "RX-fr/s", kCount, 1},
    {"evs", "EVS", kCount},
    {"bad_evs", "BAD", kCount},
});
constexpr auto kPathColumns = std::to_array<Column>({
    kPid,
    {"peer", "PEER"},
    {"plane", "PLANE", kWhole},
    {"path", "PATH"},
    kHealth,
    {"evs", "EVS", kCount, 1},
    {"bad_evs", "BAD", kCount, 1},
    {"congested_evs", "SKIP", kCount, 2},
    {"denied_evs", "DENIED", kCount, 3},
});
constexpr auto kQueueColumns = std::to_array<Column>({
    {"owner", "OWNER"},
    {"queue", "QUEUE"},
    {"depth_bytes", "DEPTH", kBytes},
    {"limit_bytes", "LIMIT", kBytes, 1},
    {"peak_bytes", "PEAK", kBytes, 2},
    {"marked", "MARKED", kCount, 5},
    {"trimmed", "TRIMMED", kCount, 4},
    {"dropped", "DROPPED", kCount, 3},
});
constexpr auto kNetworkColumns = std::to_array<Column>({
    {"network", "NETWORK"},
    kHealth,
    kDrops,
    {"marks_per_second", "MARK/s", kCount},
    {"trims_per_second", "TRIM/s", kCount},
    {"down", "DOWN"},
});

// In the orders of ibv_qp_state and Transport.
constexpr std::array kStates = {"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
constexpr std::array kTransports = {"roce", "mrc", "uet"};

constexpr double kGigabitsPerByte = 8e-9;

Cell FigureIf(bool present, double value) { return present ? Cell(value) : Cell(); }
Cell Figure(std::optional<uint64_t> value) {
  return FigureIf(value.has_value(), value.value_or(0));
}
Cell Whole(uint64_t value) { return static_cast<double>(value); }
double ValueOf(const Cell& cell) { return cell.index() == 1 ? std::get<double>(cell) : 0; }

// Something read twice. With no earlier reading it has no rates.
template <typename Record>
struct Change {
  template <typename Count>
  Cell Rate(Count count, double scale = 1) const {
    if (before == nullptr || elapsed <= 0) return {};
    const uint64_t first = std::invoke(count, *before), last = std::invoke(count, now);
    return FigureIf(last >= first, scale * static_cast<double>(last - first) * kSecond / elapsed);
  }

  const Record* before;
  const Record& now;
  Nanos elapsed;
};

template <typename Record>
Change<Record> ChangeOf(const Record& now, const std::vector<Record>& earlier,
                        std::string Record::* name) {
  const auto before = std::ranges::find(earlier, now.*name, name);
  if (before == earlier.end()) return {nullptr, now, 0};
  return {&*before, now, now.taken_at - before->taken_at};
}

using DeviceChange = Change<CounterSnapshot>;

// 0 if it has given no new answer, or had given none before.
Nanos TimeBetweenAnswers(const DeviceChange& device) {
  if (device.before == nullptr || !device.before->inspection || !device.now.inspection) return 0;
  return device.now.inspection->begun_at - device.before->inspection->begun_at;
}

bool Answers(const DeviceChange& device) {
  return device.now.inspection && (device.before == nullptr || !device.before->inspection ||
                                   TimeBetweenAnswers(device) != 0);
}

Cell AddressOf(const CounterSnapshot& device) {
  return device.addresses.empty() ? Cell() : Cell(device.addresses.front());
}

const char* NameOf(ibv_qp_type type) {
  if (type == IBV_QPT_RC) return "RC";
  if (type == IBV_QPT_UC) return "UC";
  return type == IBV_QPT_UD ? "UD" : "XRC";
}

Row QpRow(pid_t pid, const Change<QpRecord>& change) {
  const QpRecord& qp = change.now;
  const ConnectionStatus& status = qp.status;
  const bool connected = qp.peer != IpAddress{}, open = status.window_packets != 0;
  const Cell tx = change.Rate(&QpRecord::sent_bytes, kGigabitsPerByte);
  const Cell rx = change.Rate(&QpRecord::received_bytes, kGigabitsPerByte);
  const Cell resends = change.Rate([](const QpRecord& each) { return each.status.retransmits; });
  return {{Whole(pid), Whole(qp.qpn), NameOf(qp.type),
           kTransports.at(static_cast<size_t>(qp.transport)), kStates.at(qp.state),
           connected ? Cell(qp.peer.ToString()) : Cell(), FigureIf(connected, qp.peer_qpn), tx, rx,
           Whole(qp.unfinished), FigureIf(open, status.window_packets),
           FigureIf(status.congestion_window != 0, status.congestion_window),
           FigureIf(open, status.inflight),
           FigureIf(open, static_cast<double>(status.round_trip) / kMicrosecond), resends,
           Whole(status.retransmits), FigureIf(qp.evs != 0, qp.bad_evs)},
          qp.state == IBV_QPS_ERR || qp.state == IBV_QPS_SQE,
          ValueOf(tx) + ValueOf(rx)};
}

void AddQps(const DeviceChange& device, Table& table) {
  const Nanos elapsed = TimeBetweenAnswers(device);
  std::span<const QpRecord> earlier;
  if (elapsed != 0) earlier = device.before->inspection->qps;
  for (const QpRecord& qp : device.now.inspection->qps) {
    const auto same = std::ranges::equal_range(earlier, qp.qpn, {}, &QpRecord::qpn);
    table.rows.push_back(
        QpRow(device.now.pid, {same.empty() ? nullptr : same.data(), qp, elapsed}));
  }
}

const char* HealthOf(const PathRecord& path) {
  if (path.denied == path.evs) return "denied";
  if (path.bad != 0) return path.bad + path.denied == path.evs ? "bad" : "lossy";
  return path.congested != 0 ? "congested" : "ok";
}

void AddPaths(const CounterSnapshot& device, Table& table) {
  for (const PathRecord& path : device.inspection->paths) {
    const bool down = !HasPort(device.inspection->live_ports, path.plane);
    const std::string name =
        path.usids == IpAddress{} ? absl::StrCat("port:", path.source_port) : path.usids.ToString();
    table.rows.push_back({{Whole(device.pid), path.peer.ToString(), Whole(path.plane), name,
                           down ? "down" : HealthOf(path), Whole(path.evs), Whole(path.bad),
                           Whole(path.congested), Whole(path.denied)},
                          down || path.bad != 0,
                          static_cast<double>(path.bad + path.congested) / path.evs});
  }
}

void AddRings(const CounterSnapshot& device, Table& table) {
  for (const SendRing& ring : device.inspection->rings) {
    table.rows.push_back({{absl::StrCat("process:", device.pid),
                           absl::StrCat("ring>process:", ring.reader_pid),
                           Whole(ring.bytes),
                           Whole(ring.capacity),
                           {},
                           {},
                           {},
                           {}},
                          false,
                          static_cast<double>(ring.bytes)});
  }
}

struct PlaneHealth {
  char symbol;
  const char* word;
};

// Returns its symbol.
char AddPlane(const DeviceChange& device, size_t plane, Table& table) {
  const std::optional<Inspection>& inside = device.now.inspection;
  uint32_t evs = 0, bad = 0;
  for (const PathRecord& path : inside ? std::span(inside->paths) : std::span<const PathRecord>()) {
    evs += path.plane == plane ? path.evs : 0;
    bad += path.plane == plane ? path.bad : 0;
  }
  PlaneHealth health{'+', "ok"};
  if (bad != 0) health = bad == evs ? PlaneHealth{'!', "bad"} : PlaneHealth{'~', "lossy"};
  if (inside && !HasPort(inside->live_ports, plane)) health = {'X', "down"};
  if (!Answers(device)) health = {'?', "unknown"};
  const auto rate = [&](uint64_t PlaneTraffic::* field, double scale) {
    return device.Rate([&](const CounterSnapshot& each) { return each.planes[plane].*field; },
                       scale);
  };
  table.rows.push_back(
      {{Whole(device.now.pid), AddressOf(device.now), Whole(plane), health.word,
        rate(&PlaneTraffic::tx_bytes, kGigabitsPerByte),
        rate(&PlaneTraffic::rx_bytes, kGigabitsPerByte), rate(&PlaneTraffic::tx_frames, 1),
        rate(&PlaneTraffic::rx_frames, 1), Whole(evs), Whole(bad)},
       health.symbol != '+'});
  return health.symbol;
}

uint64_t Drops(const CounterSnapshot& device) {
  uint64_t drops = 0;
  for (size_t index = 0; index < kCounterCount; ++index) {
    const auto counter = static_cast<Counter>(index);
    const bool drop =
        counter == Counter::kTxDropped || absl::StartsWith(CounterName(counter), "drop_");
    drops += drop ? device.counters[index] : 0;
  }
  return drops;
}

void AddDevice(const DeviceChange& device, std::vector<Table>& tables) {
  const CounterSnapshot& now = device.now;
  std::string planes;
  for (size_t plane = 0; plane < now.planes.size(); ++plane) {
    planes += AddPlane(device, plane, tables[kPlanes]);
  }
  const auto rate = [&](Counter counter, double scale) {
    return device.Rate(
        [&](const CounterSnapshot& each) { return each.counters[static_cast<size_t>(counter)]; },
        scale);
  };
  const bool ailing = planes.find_first_not_of('+') != std::string::npos;
  const char* health = ailing ? "degraded" : "ok";
  tables[kDevices].rows.push_back(
      {{Whole(now.pid), now.program, Whole(now.queue), AddressOf(now),
        now.inspection ? Whole(now.inspection->qps.size()) : Cell(),
        rate(Counter::kTxPayloadBytes, kGigabitsPerByte),
        rate(Counter::kRxPayloadBytes, kGigabitsPerByte), rate(Counter::kTxRetransmits, 1),
        device.Rate(Drops), planes, Answers(device) ? health : "silent", now.description},
       ailing});
  if (!now.inspection) return;
  AddQps(device, tables[kQps]);
  AddPaths(now, tables[kPaths]);
  AddRings(now, tables[kQueues]);
}

void AddNetwork(Change<NetworkReading> network, std::vector<Table>& tables) {
  const NetworkReading& now = network.now;
  if (network.before != nullptr && !network.before->answered) network.before = nullptr;
  const char* health = now.down.empty() ? "ok" : "degraded";
  tables[kNetworks].rows.push_back(
      {{now.name, now.answered ? health : "silent", network.Rate(&NetworkReading::dropped),
        network.Rate(&NetworkReading::marked), network.Rate(&NetworkReading::trimmed), now.down},
       !now.answered || !now.down.empty()});
  for (const QueueReading& queue : now.queues) {
    tables[kQueues].rows.push_back(
        {{now.name, queue.name, Whole(queue.depth), Figure(queue.limit), Figure(queue.peak),
          Figure(queue.marked), Figure(queue.trimmed), Figure(queue.dropped)},
         false,
         static_cast<double>(queue.depth)});
  }
}

}  // namespace

std::vector<Table> Tabulate(const Reading& before, const Reading& now) {
  std::vector<Table> tables = {{"devices", kDeviceColumns}, {"qps", kQpColumns},
                               {"planes", kPlaneColumns},   {"paths", kPathColumns},
                               {"queues", kQueueColumns},   {"networks", kNetworkColumns}};
  for (const CounterSnapshot& device : now.devices) {
    AddDevice(ChangeOf(device, before.devices, &CounterSnapshot::page_name), tables);
  }
  for (const NetworkReading& network : now.networks) {
    AddNetwork(ChangeOf(network, before.networks, &NetworkReading::name), tables);
  }
  std::ranges::for_each(tables, &Table::SortByInterest);
  return tables;
}

}  // namespace spraynic::top
