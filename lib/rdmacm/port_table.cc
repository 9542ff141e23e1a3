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
using Role = Binding::Role;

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
  explicit Exclusive(const PortTable& table) : shared_(table.shared_) {
    if (shared_) shared_->locks.Lock(kTableLock).IgnoreError();
  }
  Exclusive(const Exclusive&) = delete;
  Exclusive& operator=(const Exclusive&) = delete;
  ~Exclusive() {
    if (shared_) shared_->locks.Unlock(kTableLock);
  }

 private:
  const std::optional<Shared>& shared_;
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
  ASSIGN_OR_RETURN(SharedFile file,
                   SharedFile::OpenOrCreate(*directory / "ports", sizeof(Contents)));
  RETURN_IF_ERROR(file.Reserve(0, offsetof(Contents, entries)));
  ASSIGN_OR_RETURN(FileLocks locks, FileLocks::Open(file.path()));
  RETURN_IF_ERROR(locks.Lock(LockOf(guid)));
  ASSIGN_OR_RETURN(Mapping mapping, file.Map());
  return std::unique_ptr<PortTable>(
      new PortTable(Shared{std::move(file), std::move(locks)}, std::move(mapping), guid, host));
}

PortTable::PortTable(std::optional<Shared> shared, Mapping mapping, uint64_t guid, uint32_t host)
    : shared_(std::move(shared)),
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
  return guid == guid_ || (guid != 0 && shared_ && shared_->locks.LockedByAnother(LockOf(guid)));
}

std::span<Binding> PortTable::entries() const {
  return {contents_.entries.data(), std::min<size_t>(contents_.used, contents_.entries.size())};
}

Binding& PortTable::Own(const Binding& entry) const {
  return contents_.entries[&entry - contents_.entries.data()];
}

bool PortTable::Conflicts(const Binding& wanted, const Binding* except) const {
  return std::ranges::any_of(entries(), [&](const Binding& other) {
    return &other != except && other.role != Role::kLapsed && Overlap(wanted, other) &&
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
  if (shared_ && !shared_->file.Reserve(offset, sizeof(Binding)).ok()) return nullptr;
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

int PortTable::Amend(const Binding& entry, bool reusable, bool one_family, Role role) {
  Binding amended = entry;
  amended.reusable = reusable && role != Role::kListening;
  amended.one_family = one_family;
  amended.role = role;
  const Exclusive exclusive(*this);
  if (Conflicts(amended, &entry)) return EADDRINUSE;
  Own(entry) = amended;
  return 0;
}

void PortTable::Demote(const Binding& entry, Role role) {
  const Exclusive exclusive(*this);
  Own(entry).role = role;
  Own(entry).first_asked_at = kNever;
}

Binding* PortTable::BestClaim(uint64_t service_id, const IpAddress& address, uint32_t host) const {
  Binding* best = nullptr;
  for (Binding& entry : entries()) {
    if (entry.role > (best == nullptr ? Role::kClient : best->role) &&
        entry.Serves(service_id, address) && (host == kNoHost || host == entry.host) &&
        IsAlive(entry.owner)) {
      best = &entry;
    }
  }
  return best;
}

std::optional<Binding> PortTable::FindServer(uint64_t service_id, const IpAddress& address) {
  const Exclusive exclusive(*this);
  const Binding* best = BestClaim(service_id, address, HostOf(address));
  return best == nullptr ? std::nullopt : std::optional(*best);
}

std::optional<Nanos> PortTable::NoteEarlyRequest(uint64_t service_id, const IpAddress& address,
                                                 Nanos now) {
  const Exclusive exclusive(*this);
  Binding* best = BestClaim(service_id, address, host_);
  if (best == nullptr || best->owner != guid_ || best->role == Role::kListening)
    return std::nullopt;
  best->first_asked_at = std::min(best->first_asked_at, now);
  return best->first_asked_at;
}

}  // namespace spraynic::rdmacm
