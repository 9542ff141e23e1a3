#include "lib/runtime/counter_page.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <new>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "lib/base/clock.h"
#include "lib/base/status.h"
#include "lib/base/user_directory.h"

namespace spraynic {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLivenessByte = 0;
constexpr char kExtension[] = ".counters";

// Longer text is cut short.
struct Label {
  void Set(absl::string_view text) { text.copy(letters.data(), letters.size()); }
  std::string Get() const { return {letters.data(), strnlen(letters.data(), letters.size())}; }

  std::array<char, 512> letters;
};

struct Layout {
  pid_t pid;
  Label program;
  Label description;
  uint32_t address_count;
  std::array<IpAddress, 2> addresses;
  uint32_t plane_count;
  alignas(64) Counters counters;
};

Layout& LayoutOf(const Mapping& mapping) { return *reinterpret_cast<Layout*>(mapping.get()); }

template <typename T, size_t kSize>
std::span<const T> First(const std::array<T, kSize>& all, size_t count) {
  return {all.data(), std::min(count, kSize)};
}

CounterSnapshot SnapshotOf(const Layout& page) {
  CounterSnapshot snapshot{
      .pid = page.pid, .program = page.program.Get(), .description = page.description.Get()};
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

// Keeps a page that is being made from being read, or taken for a dead one.
absl::StatusOr<ExclusiveSection> LockPages(const fs::path& directory) {
  return ExclusiveSection::Enter(directory / "counters.lock");
}

// Removes the pages of the dead, and reads the rest.
std::vector<CounterSnapshot> Sweep(const fs::path& directory) {
  std::vector<CounterSnapshot> living;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory, ignored)) {
    const fs::path& path = entry.path();
    if (path.extension() != kExtension) continue;
    const absl::StatusOr<SharedFile> file = SharedFile::Open(path);
    if (!file.ok()) continue;
    if (!file->LockedByAnother(kLivenessByte)) {
      fs::remove(path, ignored);
    } else if (file->size() == sizeof(Layout)) {  // Another release may have other counters.
      const absl::StatusOr<Mapping> mapping = file->Map();
      if (mapping.ok()) living.push_back(SnapshotOf(LayoutOf(*mapping)));
    }
  }
  return living;
}

void Describe(const DriverInfo& link, Layout& page) {
  page.pid = getpid();
  page.program.Set(program_invocation_short_name);
  page.description.Set(link.description);
  page.address_count = std::min(link.addresses.size(), page.addresses.size());
  std::copy_n(link.addresses.begin(), page.address_count, page.addresses.begin());
  page.plane_count = link.port_count;
}

}  // namespace

CounterPage::CounterPage(fs::path path, SharedFile file, Mapping mapping)
    : path_(std::move(path)),
      file_(std::move(file)),
      mapping_(std::move(mapping)),
      owner_(getpid()) {}

absl::StatusOr<std::unique_ptr<CounterPage>> CounterPage::Create(const DriverInfo& link) {
  ASSIGN_OR_RETURN(const fs::path directory, UserDirectory());
  ASSIGN_OR_RETURN(const ExclusiveSection section, LockPages(directory));
  Sweep(directory);
  // Containers that share the directory may have the same process ids.
  const fs::path path =
      fs::absolute(directory) / absl::StrCat(getpid(), "-", MonotonicNow(), kExtension);
  ASSIGN_OR_RETURN(SharedFile file, SharedFile::Create(path, sizeof(Layout)));
  RETURN_IF_ERROR(file.Reserve(0, sizeof(Layout)));
  RETURN_IF_ERROR(file.WaitForLock(kLivenessByte));
  ASSIGN_OR_RETURN(Mapping mapping, file.Map());
  Describe(link, *new (mapping.get()) Layout());
  return std::unique_ptr<CounterPage>(new CounterPage(path, std::move(file), std::move(mapping)));
}

absl::StatusOr<std::vector<CounterSnapshot>> CounterPage::ReadAll() {
  ASSIGN_OR_RETURN(const fs::path directory, UserDirectory());
  ASSIGN_OR_RETURN(const ExclusiveSection section, LockPages(directory));
  std::vector<CounterSnapshot> snapshots = Sweep(directory);
  std::ranges::sort(snapshots, {}, &CounterSnapshot::pid);
  return snapshots;
}

Counters& CounterPage::counters() const { return LayoutOf(mapping_).counters; }

CounterSnapshot CounterPage::Snapshot() const { return SnapshotOf(LayoutOf(mapping_)); }

void CounterPage::Withdraw() const {
  if (owner_ == getpid()) unlink(path_.c_str());
}

}  // namespace spraynic
