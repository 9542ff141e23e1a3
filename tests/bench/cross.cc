// The cross product of the grid's axes, through verbs. A cell's name gives its place on each, as in
// cross/uet/send/8B/100-qps/both-ways/events/lossy/4-processes.
#include <chrono>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tests/bench/measures.h"

namespace spraynic::bench {
namespace {

struct Cell {
  Path path;
  std::string operation;
  uint64_t size = 0;
  uint64_t qps = 0;  // Over all pairs of processes.
  uint64_t processes = 0;
  Words options;
};

struct Place {
  std::string name;
  std::function<void(Cell&)> apply;
  int neighbour = -1;  // The index of the place that this is one step from.
};
using Places = std::vector<Place>;

Place OnTransport(const char* name) {
  return {name, [=](Cell& c) { c.path.transport = name; }};
}
Place Doing(const char* name, int neighbour) {
  return {name, [=](Cell& c) { c.operation = name; }, neighbour};
}
Place OfSize(uint64_t size, int neighbour) {
  return {SizeName(size), [=](Cell& c) { c.size = size; }, neighbour};
}
Place OnQps(uint64_t qps, int neighbour) {
  return {absl::StrCat(qps, "-qps"), [=](Cell& c) { c.qps = qps; }, neighbour};
}
Place Over(Wire wire, int neighbour) {
  return {NameOf(wire), [=](Cell& c) { c.path.wire = wire; }, neighbour};
}
Place Among(uint64_t processes, int neighbour) {
  return {absl::StrCat(processes, "-processes"), [=](Cell& c) { c.processes = processes; },
          neighbour};
}
Places WithAndWithout(const char* without, const char* with, const char* option) {
  return {{without, [](Cell&) {}}, {with, [=](Cell& c) { c.options.emplace_back(option); }, 0}};
}

// The first three name a group.
constexpr size_t kGroupAxes = 3;
std::vector<Places> CrossedAxes() {
  return {
      {OnTransport("mrc"), OnTransport("uet"), OnTransport("roce")},
      {Doing("write", -1), Doing("send", 0), Doing("read", 0), Doing("atomic", 2)},
      {OfSize(8, -1), OfSize(4 * kKiB + 1, 0), OfSize(kMiB, 1)},
      {OnQps(1, -1), OnQps(100, 0), OnQps(10'000, 1)},
      WithAndWithout("one-way", "both-ways", "--both-ways"),
      WithAndWithout("polling", "events", "--descriptor"),
      {Over(Wire::kLocalFabric, -1),
       {"lossy", [](Cell& c) { c.path.loss = 0.01; }, 0},
       {"reordered", [](Cell& c) { c.path.reorder = 0.05; }, 0},
       Over(Wire::kMemif, 0),
       Over(Wire::kAfPacket, 3),
       Over(Wire::kAfXdp, 4),
       Over(Wire::kTap, 5)},
      {Among(2, -1), Among(4, 0), Among(16, 1)},
  };
}

bool Exists(const Cell& cell) {
  // One message on each QP must not outlast a run by much.
  constexpr uint64_t kMostInFlight = 128 * kMiB;
  return (cell.path.transport != "mrc" || cell.operation == "write") &&
         (cell.operation != "atomic" || cell.size == 8) &&
         (cell.path.wire == Wire::kLocalFabric || cell.processes == 2) &&
         cell.qps * cell.size <= kMostInFlight;
}

// Thousands of cells share a few yardsticks, which take longer to run than they do.
Measure Lately(const Measure& measure) {
  using Clock = std::chrono::steady_clock;
  static std::map<std::string, std::pair<Clock::time_point, double>> latest;
  return {measure.what, measure.unit, [measure] {
            auto& [stale_at, figure] = latest[measure.what];
            if (Clock::now() >= stale_at) {
              figure = measure.run();
              stale_at = Clock::now() + std::chrono::seconds(30);
            }
            return figure;
          }};
}

Measure YardstickOf(const Cell& cell) {
  if (cell.size < 4 * kKiB) return UcxSpeed({}, "tag_bw", cell.size);
  if (cell.path.wire == Wire::kLocalFabric) return RingCeiling();
  return cell.path.wire == Wire::kMemif ? BareMemif() : KernelTcp("cubic");
}

class Crossing {
 public:
  std::vector<Group> Groups() {
    std::vector<Group> groups;
    do {
      const Cell cell = CellAt(at_);
      if (!Exists(cell)) continue;
      const std::string group = "cross/" + NameAt(at_, 0, kGroupAxes);
      if (groups.empty() || groups.back().name != group) groups.push_back({group});
      groups.back().rows.push_back(RowOf(cell));
    } while (Advance());
    return groups;
  }

 private:
  using Indices = std::vector<size_t>;

  bool Advance() {
    for (size_t axis = at_.size(); axis-- != 0; at_[axis] = 0) {
      if (++at_[axis] != axes_[axis].size()) return true;
    }
    return false;
  }

  Cell CellAt(const Indices& at) const {
    Cell cell;
    for (size_t axis = 0; axis < at.size(); ++axis) axes_[axis][at[axis]].apply(cell);
    return cell;
  }

  std::string NameAt(const Indices& at, size_t first_axis, size_t end_axis) const {
    Words names;
    for (size_t axis = first_axis; axis != end_axis; ++axis)
      names.push_back(axes_[axis][at[axis]].name);
    return absl::StrJoin(names, "/");
  }

  Row RowOf(const Cell& cell) const {
    const Words options = {
        "--operation=" + cell.operation,
        absl::StrCat("--qps=", std::max<uint64_t>(1, 2 * cell.qps / cell.processes)),
        absl::StrCat("--processes=", cell.processes)};
    Row row{NameAt(at_, kGroupAxes, at_.size()),
            StreamSpeed(cell.path, cell.size, options + cell.options),
            {{Lately(YardstickOf(cell))}}};
    for (size_t axis = 0; axis < at_.size(); ++axis) {
      const Place& place = axes_[axis][at_[axis]];
      if (place.neighbour < 0) continue;
      Indices from = at_;
      from[axis] = place.neighbour;
      row.steps.push_back(
          {absl::StrCat(axes_[axis][place.neighbour].name, " to ", place.name),
           "cross/" + NameAt(from, 0, from.size()),
           static_cast<double>(cell.size) / static_cast<double>(CellAt(from).size)});
    }
    return row;
  }

  const std::vector<Places> axes_ = CrossedAxes();
  Indices at_ = Indices(axes_.size());
};

}  // namespace

std::vector<Group> CrossGroups() { return Crossing().Groups(); }

}  // namespace spraynic::bench
