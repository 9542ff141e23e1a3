// Who has bound which port: the part of a kernel's CM that the processes of a machine share.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "drivers/local/file_locks.h"
#include "drivers/local/shared_file.h"
#include "lib/base/nanos.h"
#include "lib/base/random.h"
#include "lib/wire/cm_message.h"

namespace spraynic::rdmacm {

struct Binding {
  // In rising order of its claim on a request.
  enum class Role : uint8_t {
    kClient,
    kLapsed,  // The listener is gone, but connections that it accepted remain. The port is free.
    kBound,   // It may yet listen.
    kListening,
  };

  // Whether a request for `destination` is meant for it.
  bool Covers(const IpAddress& destination) const;
  bool Serves(uint64_t service_id, const IpAddress& destination) const {
    return service_id == IpServiceId(port_space, port) && Covers(destination);
  }

  uint64_t owner = 0;  // The GUID of the process. 0 in a free entry.
  IpAddress address;
  uint32_t host = 0;
  uint16_t port_space = 0;
  uint16_t port = 0;
  bool one_family = false;  // Whether the IPv6 wildcard leaves out IPv4.
  bool reusable = false;
  Role role = Role::kClient;
  Nanos first_asked_at = kNever;  // By a request that found it in this role.
};

// Each process locks a byte that its GUID picks, and the entries of an owner with no lock are free.
class PortTable {
 public:
  // With no directory, the table is this process's alone.
  static absl::StatusOr<std::unique_ptr<PortTable>> Open(
      const std::optional<std::filesystem::path>& directory, uint64_t guid, uint32_t host);

  // Port 0 asks for any free one. Gives an errno value, or 0 and an `entry` whose last copy frees
  // it.
  int Bind(Binding wanted, std::shared_ptr<const Binding>& entry);
  // EADDRINUSE if the entry would then clash with another. A listener shares with none.
  int Amend(const Binding& entry, bool reusable, bool one_family, Binding::Role role);
  // For a role that cannot clash.
  void Demote(const Binding& entry, Binding::Role role);

  // The binding with the best claim on a request for that address.
  std::optional<Binding> FindServer(uint64_t service_id, const IpAddress& address);
  // A request has reached this host. If the best claim on it is this process's, and does not
  // listen, gives the time of the first such request.
  std::optional<Nanos> NoteEarlyRequest(uint64_t service_id, const IpAddress& address, Nanos now);
  bool IsAlive(uint64_t guid) const;

 private:
  class Exclusive;
  struct Contents;
  struct Shared {
    SharedFile file;
    FileLocks locks;
  };

  PortTable(std::optional<Shared> shared, Mapping mapping, uint64_t guid, uint32_t host);

  std::span<Binding> entries() const;
  // With kNoHost, on any host.
  Binding* BestClaim(uint64_t service_id, const IpAddress& address, uint32_t host) const;
  Binding& Own(const Binding& entry) const;
  bool Conflicts(const Binding& wanted, const Binding* except) const;
  bool ChoosePort(Binding& wanted);
  Binding* FreeEntry();

  const std::optional<Shared> shared_;
  const Mapping mapping_;
  Contents& contents_;
  const uint64_t guid_;
  const uint32_t host_;
  Random random_;
};

}  // namespace spraynic::rdmacm
