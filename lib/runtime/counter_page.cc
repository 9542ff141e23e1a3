#include "lib/runtime/counter_page.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <new>
#include <span>
#include <thread>
#include <type_traits>
#include <utility>

#include "lib/base/clock.h"
#include "lib/base/status.h"
#include "lib/base/user_directory.h"

namespace spraynic {
namespace {

namespace fs = std::filesystem;

constexpr char kExtension[] = ".counters";
constexpr auto kAskInterval = std::chrono::milliseconds(2);

// Longer text is cut short.
struct Label {
  void Set(absl::string_view text) { text.copy(letters.data(), letters.size()); }
  std::string Get() const { return {letters.data(), strnlen(letters.data(), letters.size())}; }

  std::array<char, 512> letters;
};

// An Inspection's three lists follow the Layout, each after the other.
struct Summary {
  size_t bytes() const {
    return qps * sizeof(QpRecord) + paths * sizeof(PathRecord) + rings * sizeof(SendRing);
  }

  PortMask live_ports;
  uint32_t qps;
  uint32_t paths;
  uint32_t rings;
};

struct Layout {
  std::atomic<uint64_t> format;  // 0 until the rest describes the device.
  pid_t pid;
  int queue;
  Label program;
  Label description;
  uint32_t address_count;
  std::array<IpAddress, 2> addresses;
  uint32_t plane_count;
  Doorbell doorbell;
  std::atomic<Nanos> inspected_at;  // 0 while there is no Inspection, or one is being written.
  Summary summary;
  alignas(64) Counters counters;
};

// Another release may have other counters or records.
constexpr uint64_t kFormat = uint64_t{kCounterCount} << 48 | uint64_t{sizeof(Layout)} << 32 |
                             sizeof(QpRecord) << 16 | sizeof(PathRecord) << 8 | sizeof(SendRing);

Layout& LayoutOf(const Mapping& mapping) { return *reinterpret_cast<Layout*>(mapping.get()); }

template <typename T, size_t kSize>
std::span<const T> First(const std::array<T, kSize>& all, size_t count) {
  return {all.data(), std::min(count, kSize)};
}

CounterSnapshot SnapshotOf(const fs::path& path, const Layout& page) {
  CounterSnapshot snapshot{.pid = page.pid,
                           .queue = page.queue,
                           .page_name = path.filename(),
                           .taken_at = MonotonicNow(),
                           .program = page.program.Get(),
                           .description = page.description.Get()};
  for (const IpAddress& address : First(page.addresses, page.address_count)) {
    snapshot.addresses.push_back(address.ToString());
  }
  std::ranges::transform(page.counters.all, snapshot.counters.begin(), &Tally::value);
  for (const PortCounters& port : First(page.counters.ports, page.plane_count)) {
    snapshot.planes.push_back({port.tx_frames.value(), port.tx_bytes.value(),
                               port.rx_frames.value(), port.rx_bytes.value()});
  }
  return snapshot;
}

template <typename Record>
void WriteList(const std::vector<Record>& list, uint8_t*& at) {
  static_assert(std::is_trivially_copyable_v<Record>);
  at = std::ranges::copy_n(reinterpret_cast<const uint8_t*>(list.data()),
                           list.size() * sizeof(Record), at)
           .out;
}

template <typename Record>
void ReadList(std::vector<Record>& list, size_t count, const uint8_t*& at) {
  list.resize(count);
  at = std::ranges::copy_n(at, count * sizeof(Record), reinterpret_cast<uint8_t*>(list.data())).in;
}

// Another process's page. Its file grows with the answers, and never shrinks.
struct Opened {
  Layout& page() const { return LayoutOf(mapping); }

  // Nothing if there is none, or if it was rewritten meanwhile.
  std::optional<Inspection> ReadInspection() const {
    Inspection inspection{.begun_at = page().inspected_at};
    const Summary summary = page().summary;
    const absl::StatusOr<Mapping> whole = file.Map();
    if (inspection.begun_at == 0 || !whole.ok() ||
        whole->get_deleter().size < sizeof(Layout) + summary.bytes()) {
      return std::nullopt;
    }
    inspection.live_ports = summary.live_ports;
    const uint8_t* at = whole->get() + sizeof(Layout);
    ReadList(inspection.qps, summary.qps, at);
    ReadList(inspection.paths, summary.paths, at);
    ReadList(inspection.rings, summary.rings, at);
    std::atomic_thread_fence(std::memory_order_acquire);
    if (page().inspected_at != inspection.begun_at) return std::nullopt;
    return inspection;
  }

  SharedFile file;
  Mapping mapping;
};

std::vector<Opened> OpenLiving(const fs::path& directory) {
  std::vector<Opened> living;
  for (const fs::path& path : OwnedFile::Sweep(directory, kExtension)) {
    absl::StatusOr<SharedFile> file = SharedFile::Open(path);
    if (!file.ok() || file->size() < sizeof(Layout)) continue;
    absl::StatusOr<Mapping> mapping = file->Map();
    if (!mapping.ok() || LayoutOf(*mapping).format != kFormat) continue;
    living.push_back({*std::move(file), *std::move(mapping)});
  }
  return living;
}

std::vector<CounterSnapshot> InOrder(std::vector<CounterSnapshot> snapshots) {
  std::ranges::sort(snapshots, {},
                    [](const CounterSnapshot& each) { return std::pair(each.pid, each.queue); });
  return snapshots;
}

void Describe(const DriverInfo& link, int queue, Layout& page) {
  page.queue = queue;
  page.pid = getpid();
  page.program.Set(program_invocation_short_name);
  page.description.Set(link.description);
  page.address_count = std::min(link.addresses.size(), page.addresses.size());
  std::copy_n(link.addresses.begin(), page.address_count, page.addresses.begin());
  page.plane_count = link.port_count;
  page.format = kFormat;
}

}  // namespace

CounterPage::CounterPage(std::unique_ptr<OwnedFile> owned, Mapping mapping)
    : owned_(std::move(owned)), mapping_(std::move(mapping)) {}

absl::StatusOr<std::unique_ptr<CounterPage>> CounterPage::Create(const DriverInfo& link,
                                                                 int queue) {
  ASSIGN_OR_RETURN(const fs::path directory, UserDirectory());
  OwnedFile::Sweep(directory, kExtension);
  ASSIGN_OR_RETURN(auto owned, OwnedFile::Create(directory, kExtension, sizeof(Layout)));
  ASSIGN_OR_RETURN(Mapping mapping, owned->file().Map());
  Describe(link, queue, *new (mapping.get()) Layout());
  return std::unique_ptr<CounterPage>(new CounterPage(std::move(owned), std::move(mapping)));
}

absl::StatusOr<std::vector<CounterSnapshot>> CounterPage::ReadAll() {
  ASSIGN_OR_RETURN(const fs::path directory, UserDirectory());
  std::vector<CounterSnapshot> snapshots;
  for (const Opened& each : OpenLiving(directory))
    snapshots.push_back(SnapshotOf(each.file.path(), each.page()));
  return InOrder(std::move(snapshots));
}

absl::StatusOr<std::vector<CounterSnapshot>> CounterPage::InspectAll(std::optional<pid_t> pid,
                                                                     Nanos patience) {
  ASSIGN_OR_RETURN(const fs::path directory, UserDirectory());
  const std::vector<Opened> pages = OpenLiving(directory);
  std::vector<const Opened*> awaited;
  for (const Opened& each : pages) {
    if (!pid || each.page().pid == *pid) awaited.push_back(&each);
  }
  std::vector<CounterSnapshot> snapshots;
  for (const Nanos asked = MonotonicNow(); !awaited.empty();) {
    for (const Opened* each : awaited) each->page().doorbell.Ring();
    std::this_thread::sleep_for(kAskInterval);
    const bool last_try = MonotonicNow() - asked >= patience;
    std::erase_if(awaited, [&](const Opened* each) {
      if (!OwnedFile::HasOwner(each->file.path())) return true;
      if (!last_try && each->page().inspected_at < asked) return false;
      std::optional<Inspection> inspection = each->ReadInspection();
      if (!last_try && !inspection) return false;
      snapshots.push_back(SnapshotOf(each->file.path(), each->page()));
      snapshots.back().inspection = std::move(inspection);
      return true;
    });
  }
  return InOrder(std::move(snapshots));
}

Doorbell& CounterPage::doorbell() const { return LayoutOf(mapping_).doorbell; }

absl::Status CounterPage::Publish(const Inspection& inspection) {
  const Summary summary{inspection.live_ports, static_cast<uint32_t>(inspection.qps.size()),
                        static_cast<uint32_t>(inspection.paths.size()),
                        static_cast<uint32_t>(inspection.rings.size())};
  RETURN_IF_ERROR(owned_->file().Reserve(0, sizeof(Layout) + summary.bytes()));
  ASSIGN_OR_RETURN(const Mapping whole, owned_->file().Map());
  Layout& page = LayoutOf(whole);
  page.inspected_at = 0;
  std::atomic_thread_fence(std::memory_order_release);
  page.summary = summary;
  uint8_t* at = whole.get() + sizeof(Layout);
  WriteList(inspection.qps, at);
  WriteList(inspection.paths, at);
  WriteList(inspection.rings, at);
  page.inspected_at = inspection.begun_at;
  return absl::OkStatus();
}

Counters& CounterPage::counters() const { return LayoutOf(mapping_).counters; }

CounterSnapshot CounterPage::Snapshot() const {
  return SnapshotOf(owned_->file().path(), LayoutOf(mapping_));
}

}  // namespace spraynic
