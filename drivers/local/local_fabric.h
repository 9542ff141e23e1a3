// A fabric that the processes of one user share: a directory under UserDirectory(), with a state
// file that all of them map. It has no process of its own.
#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "drivers/local/doorbell.h"
#include "drivers/local/file_locks.h"
#include "drivers/local/shared_file.h"
#include "drivers/local/switch_wiring.h"
#include "lib/fabric/counters.h"
#include "lib/fabric/fabric_state.h"
#include "lib/fabric/topology.h"

namespace spraynic {

inline constexpr char kDefaultFabric[] = "default";
inline constexpr uint32_t kMaxAttachments = 256;

// Links with no rate limit and no delay.
FabricConfig LocalFabricDefaults();

// Names one attachment and is never used again. 0 is none.
using MemberId = uint64_t;

constexpr uint32_t SeatOf(MemberId id) { return id % kMaxAttachments; }

// A member holds the lock on the byte of the state file that has its seat's number. A seat with a
// member and no lock belonged to a process that was killed.
struct alignas(128) Seat {
  std::atomic<MemberId> member;
  std::atomic<uint32_t> host;
  std::atomic<uint32_t> share;
  std::atomic<pid_t> pid;
  std::atomic<uint32_t> rings_offered;
  Doorbell doorbell;
};

struct Member {
  MemberId id;
  uint32_t host;
  uint32_t share;
  pid_t pid;
};

// What one seat's members have counted.
struct SeatCounters {
  FabricCounters& fabric;
  std::span<Traffic> switches;
};

class LocalFabric {
 public:
  // Names have up to 64 letters, digits, `.`, `_` and `-`. Letter case makes no difference.
  static absl::Status Create(absl::string_view name, const FabricConfig& config);
  // The default fabric is made if it is missing.
  static absl::StatusOr<std::unique_ptr<LocalFabric>> Open(absl::string_view name);
  // The same for one who only looks. It makes nothing, and takes no lock that could hold up others.
  static absl::StatusOr<std::unique_ptr<LocalFabric>> Peek(absl::string_view name);
  // Refused while anything is attached.
  static absl::Status Delete(absl::string_view name);
  static absl::StatusOr<std::vector<std::string>> List();

  // Opens the fabric and takes a seat on it, which the destructor gives up.
  static absl::StatusOr<std::unique_ptr<LocalFabric>> Join(absl::string_view name,
                                                           std::optional<int> host);
  // The same for a switch, which makes the fabric unless programs are waiting on it.
  static absl::StatusOr<std::unique_ptr<LocalFabric>> JoinAsSwitch(absl::string_view name,
                                                                   const FabricConfig& config,
                                                                   const SwitchWiring& wiring);
  ~LocalFabric();

  const std::string& name() const { return name_; }
  const std::filesystem::path& directory() const { return directory_; }
  // With the impairments of this moment.
  FabricConfig config() const;
  const Topology& topology() const { return topology_; }
  const FabricState& state() const { return state_; }
  // Only on a fabric that stands behind a switch.
  const std::optional<SwitchWiring>& wiring() const { return wiring_; }
  std::vector<IpAddress> AddressesOf(uint32_t host) const;

  // These two change nothing unless every name is right. A part that comes up is no longer
  // degraded.
  absl::Status SetUp(std::span<const std::string> parts, bool up);
  absl::Status Degrade(std::span<const std::string> parts, const Degradation& degradation);
  // Keeps the impairments that `edit` leaves in the configuration, if it succeeds.
  absl::Status EditImpairments(absl::FunctionRef<absl::Status(FabricConfig&)> edit);

  // Only after Join.
  const Member& self() const { return self_; }

  // These three ask the kernel, and so leave out the killed.
  bool IsPresent(MemberId id) const;
  std::vector<Member> Members() const;  // By host, then share.
  MemberId MemberAt(uint32_t host, uint32_t share) const;

  // Cheaper, and so counts the killed until another member joins.
  size_t SeatsTaken() const;

  // Changes whenever a member joins or leaves, but not when one is killed.
  uint32_t membership() const { return header_.membership.load(std::memory_order_acquire); }
  Seat& seat(MemberId id) const { return header_.seats[SeatOf(id)]; }

  // Counts outlive the members that made them.
  uint32_t seats_used() const { return header_.seats_used; }
  SeatCounters CountersOf(uint32_t seat) const;
  SeatCounters own_counters() const { return CountersOf(SeatOf(self().id)); }

 private:
  struct Header {
    uint64_t format;
    FabricConfig config;
    MemberId last_member;
    std::atomic<uint32_t> membership;
    std::atomic<uint32_t> seats_used;
    std::array<Seat, kMaxAttachments> seats;
  };

  // The header is followed by the FabricState, then by the counters of each seat.
  struct Layout {
    Layout(const FabricConfig& config, const Topology& topology);
    size_t CountersOffset(uint32_t seat) const { return counters_start + seat * counters_size; }
    size_t file_size() const { return CountersOffset(kMaxAttachments); }

    size_t counters_start;
    size_t counters_size;
  };

  LocalFabric(const std::filesystem::path& directory, SharedFile file, FileLocks seat_locks,
              Mapping mapping, const FabricConfig& config);

  // For a caller that has locked the fabrics.
  static absl::Status Build(const std::filesystem::path& directory, const FabricConfig& config,
                            const SwitchWiring* wiring = nullptr);
  static absl::StatusOr<std::unique_ptr<LocalFabric>> Load(const std::filesystem::path& directory);
  static absl::StatusOr<std::unique_ptr<LocalFabric>> Map(const std::filesystem::path& directory);
  absl::Status CheckFitFor(const FabricConfig& config, const SwitchWiring& wiring) const;
  absl::Status CheckOwnsFaults() const;
  absl::Status EditParts(std::span<const std::string> parts, absl::FunctionRef<void(Part)> edit);
  absl::StatusOr<uint32_t> ChooseWiredHost(std::optional<int> wanted) const;
  absl::StatusOr<uint32_t> ChooseHost(std::optional<int> wanted) const;
  absl::StatusOr<uint32_t> ChooseShare(uint32_t host) const;
  absl::Status TakeSeat(uint32_t host, uint32_t share);
  void ClearSeatsOfTheKilled();

  void AnnounceDeparture() const;
  void WakeMembers() const;

  const std::filesystem::path directory_;
  const std::string name_;
  const SharedFile file_;
  const FileLocks seat_locks_;
  const Mapping mapping_;
  Header& header_;
  const FabricConfig config_;  // As the header has it, but with this process's pointer to a graph.
  const Topology topology_;
  const Layout layout_;
  FabricState state_;
  std::optional<SwitchWiring> wiring_;
  Member self_{};
};

}  // namespace spraynic
