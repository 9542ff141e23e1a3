#include "lib/rdmacm/port_table.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "lib/base/status.h"
#include "lib/fabric/addresses.h"
#include "lib/rdmacm/socket_address.h"

namespace spraynic::rdmacm {
namespace {

namespace fs = std::filesystem;

// Linux's default range.
constexpr uint32_t kFirstEphemeralPort = 32768, kEphemeralPorts = 28232;
constexpr size_t kTableLock = 0;

size_t LockOf(uint64_t guid) { return 1 + (guid >> 2); }

// Every process has the machine's addresses, but a fabric address belongs to one host.
bool Overlap(const Binding& a, const Binding& b) {
  if (a.port != b.port || a.port_space != b.port_space) return false;
  const bool of_one_host = HostOf(a.address) != kNoHost || HostOf(b.address) != kNoHost;
  return (a.Covers(b.address) || b.Covers(a.address)) && (!of_one_host || a.host == b.host);
}

absl::StatusOr<SharedFile> OpenOrCreate(const fs::path& directory, size_t size) {
  ASSIGN_OR_RETURN(const ExclusiveSection alone, ExclusiveSection::Enter(directory / "ports.lock"));
  absl::StatusOr<SharedFile> file = SharedFile::Open(directory / "ports");
  if (file.ok() && file->size() == size) return file;
  return SharedFile::Create(directory / "ports", size);
}

}  // namespace

bool Binding::Covers(const IpAddress& destination) const {
  if (!IsWildcard(address)) return address == destination;
  return address.is_v4() ? destination.is_v4() : !one_family || !destination.is_v4();
}

struct PortTable::Contents {
  uint32_t used;  // No entry from here on has been touched.
  std::array<Binding, 1 << 16> entries;
};

class PortTable::Exclusive {
 public:
  explicit Exclusive(const PortTable& table) : file_(table.file_) {
    if (file_) file_->WaitForLock(kTableLock).IgnoreError();
  }
  Exclusive(const Exclusive&) = delete;
  Exclusive& operator=(const Exclusive&) = delete;
  ~Exclusive() {
    if (file_) file_->Unlock(kTableLock);
  }

 private:
  const std::optional<SharedFile>& file_;
};

absl::StatusOr<std::unique_ptr<PortTable>> PortTable::Open(const std::optional<fs::path>& directory,
                                                           uint64_t guid, uint32_t host) {
  if (!directory) {
    void* memory =
        mmap(nullptr, sizeof(Contents), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return absl::ErrnoToStatus(errno, "cannot map the table of ports");
    Mapping mapping(static_cast<uint8_t*>(memory), Unmapper{sizeof(Contents)});
    return std::unique_ptr<PortTable>(new PortTable(std::nullopt, std::move(mapping), guid, host));
  }
  ASSIGN_OR_RETURN(SharedFile file, OpenOrCreate(*directory, sizeof(Contents)));
  RETURN_IF_ERROR(file.Reserve(0, offsetof(Contents, entries)));
  RETURN_IF_ERROR(file.WaitForLock(LockOf(guid)));
  ASSIGN_OR_RETURN(Mapping mapping, file.Map());
  return std::unique_ptr<PortTable>(new PortTable(std::move(file), std::move(mapping), guid, host));
}

PortTable::PortTable(std::optional<SharedFile> file, Mapping mapping, uint64_t guid, uint32_t host)
    : file_(std::move(file)),
      mapping_(std::move(mapping)),
      contents_(*reinterpret_cast<Contents*>(mapping_.get())),
      guid_(guid),
      host_(host),
      random_(~guid) {
  const Exclusive exclusive(*this);
  for (Binding& entry : entries()) {
    if (entry.owner != 0 && !IsAlive(entry.owner)) entry.owner = 0;
  }
}

bool PortTable::IsAlive(uint64_t guid) const {
  return guid == guid_ || (guid != 0 && file_ && file_->LockedByAnother(LockOf(guid)));
}

std::span<Binding> PortTable::entries() const {
  return {contents_.entries.data(), std::min<size_t>(contents_.used, contents_.entries.size())};
}

Binding& PortTable::Own(const Binding& entry) const {
  return contents_.entries[&entry - contents_.entries.data()];
}

bool PortTable::Conflicts(const Binding& wanted, const Binding* except) const {
  return std::ranges::any_of(entries(), [&](const Binding& other) {
    return &other != except && !other.lapsed && Overlap(wanted, other) &&
           !(wanted.reusable && other.reusable) && IsAlive(other.owner);
  });
}

bool PortTable::ChoosePort(Binding& wanted) {
  Binding unshared = wanted;
  unshared.reusable = false;
  const uint32_t start = random_.Below(kEphemeralPorts);
  for (uint32_t step = 0; step < kEphemeralPorts; ++step) {
    wanted.port = unshared.port = kFirstEphemeralPort + (start + step) % kEphemeralPorts;
    if (!Conflicts(unshared, nullptr)) return true;
  }
  return false;
}

Binding* PortTable::FreeEntry() {
  const std::span<Binding> used = entries();
  if (const auto free = std::ranges::find(used, 0, &Binding::owner); free != used.end()) {
    return &*free;
  }
  if (used.size() == contents_.entries.size()) return nullptr;
  const size_t offset = offsetof(Contents, entries) + used.size_bytes();
  if (file_ && !file_->Reserve(offset, sizeof(Binding)).ok()) return nullptr;
  return &contents_.entries[contents_.used++];
}

int PortTable::Bind(Binding wanted, std::shared_ptr<const Binding>& entry) {
  wanted.owner = guid_;
  wanted.host = host_;
  const Exclusive exclusive(*this);
  if (wanted.port == 0) {
    if (!ChoosePort(wanted)) return EADDRNOTAVAIL;
  } else if (Conflicts(wanted, nullptr)) {
    return EADDRINUSE;
  }
  Binding* free = FreeEntry();
  if (free == nullptr) return ENOMEM;
  entry.reset(&(*free = wanted), [this](Binding* freed) {
    const Exclusive again(*this);
    freed->owner = 0;
  });
  return 0;
}

int PortTable::Amend(const Binding& entry, bool reusable, bool one_family, bool listening) {
  Binding amended = entry;
  amended.reusable = reusable && !listening;
  amended.one_family = one_family;
  amended.listening = listening;
  const Exclusive exclusive(*this);
  if (Conflicts(amended, &entry)) return EADDRINUSE;
  Own(entry) = amended;
  return 0;
}

void PortTable::Lapse(const Binding& entry) {
  const Exclusive exclusive(*this);
  Own(entry).lapsed = true;
}

bool PortTable::IsAt(const Binding& entry, uint16_t port_space, const IpAddress& address,
                     uint16_t port) const {
  if (entry.port != port || entry.port_space != port_space || !entry.Covers(address)) return false;
  const uint32_t host = HostOf(address);
  return (host == kNoHost || host == entry.host) && IsAlive(entry.owner);
}

bool PortTable::IsBoundByAnother(uint16_t port_space, const IpAddress& address, uint16_t port) {
  const Exclusive exclusive(*this);
  return std::ranges::any_of(entries(), [&](const Binding& entry) {
    return !entry.listening && entry.owner != 0 && entry.owner != guid_ &&
           IsAt(entry, port_space, address, port);
  });
}

std::optional<Binding> PortTable::FindListener(uint16_t port_space, const IpAddress& address,
                                               uint16_t port) {
  const Exclusive exclusive(*this);
  std::optional<Binding> found;
  for (const Binding& entry : entries()) {
    if (entry.listening && IsAt(entry, port_space, address, port)) {
      if (!entry.lapsed) return entry;
      found = entry;
    }
  }
  return found;
}

}  // namespace spraynic::rdmacm
