// Who has bound which port: the part of a kernel's CM that the processes of a machine share.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "drivers/local/shared_file.h"
#include "lib/base/random.h"
#include "lib/wire/cm_message.h"

namespace spraynic::rdmacm {

struct Binding {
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
  bool listening = false;
  // The listener is gone, but connections that it accepted remain. The port is free.
  bool lapsed = false;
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
  int Amend(const Binding& entry, bool reusable, bool one_family, bool listening);
  void Lapse(const Binding& entry);

  // A lapsed one only if there is no other.
  std::optional<Binding> FindListener(uint16_t port_space, const IpAddress& address, uint16_t port);
  // Whether another process has bound the port, and does not listen yet.
  bool IsBoundByAnother(uint16_t port_space, const IpAddress& address, uint16_t port);
  bool IsAlive(uint64_t guid) const;

  // A forked child would otherwise keep its parent's ports after the parent's death.
  void DropLocks() { file_.reset(); }

 private:
  class Exclusive;
  struct Contents;

  PortTable(std::optional<SharedFile> file, Mapping mapping, uint64_t guid, uint32_t host);

  std::span<Binding> entries() const;
  bool IsAt(const Binding& entry, uint16_t port_space, const IpAddress& address,
            uint16_t port) const;
  Binding& Own(const Binding& entry) const;
  bool Conflicts(const Binding& wanted, const Binding* except) const;
  bool ChoosePort(Binding& wanted);
  Binding* FreeEntry();

  std::optional<SharedFile> file_;
  const Mapping mapping_;
  Contents& contents_;
  const uint64_t guid_;
  const uint32_t host_;
  Random random_;
};

}  // namespace spraynic::rdmacm
