// Making, finding, changing and deleting fabrics. Seats are in membership.cc.
#include "drivers/local/local_fabric.h"

#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "drivers/local/fabric_directory.h"
#include "drivers/local/ring.h"
#include "lib/base/status.h"
#include "lib/fabric/settings.h"
#include "lib/fabric/topologies/graph_file.h"

namespace spraynic {
namespace {

namespace fs = std::filesystem;

using fabric_directory::Exists;
using fabric_directory::kStateFile;

// Raise the last byte whenever anything in shared memory changes its layout or meaning.
constexpr uint64_t kFormat = uint64_t{Ring::FileSize(kRingBytes)} << 32 | 0x53465206;
constexpr size_t kPageSize = 4096;
constexpr char kWiringFile[] = "wiring";
constexpr char kGraphFile[] = "graph";  // The path that it came from, a zero byte, and its text.

constexpr size_t WholePages(size_t size) { return (size + kPageSize - 1) / kPageSize * kPageSize; }

bool IsInUse(const fs::path& directory) {
  const absl::StatusOr<FileLocks> seats = FileLocks::Open(directory / kStateFile);
  return seats.ok() && seats->LockedByAnother(0, kMaxAttachments);
}

// Whether it is of another format, and nothing is attached.
bool IsLeftByAnotherVersion(const fs::path& directory) {
  const absl::StatusOr<SharedFile> file = SharedFile::Open(directory / kStateFile);
  if (!file.ok() || file->size() < sizeof kFormat) return false;
  const absl::StatusOr<Mapping> mapping = file->Map();
  if (!mapping.ok()) return false;
  const auto format = LoadRaw<uint64_t>(mapping->get());
  const bool is_ours = static_cast<uint32_t>(format ^ kFormat) >> 8 == 0;
  return is_ours && format != kFormat && !IsInUse(directory);
}

absl::Status Missing(const std::string& name) {
  return absl::NotFoundError(absl::StrCat("there is no fabric '", name, "'; see `spraynic fabric ",
                                          "list`, or make it with `spraynic fabric create ", name,
                                          "`"));
}

absl::Status Unreadable(const std::string& name) {
  return absl::FailedPreconditionError(
      absl::StrCat("fabric '", name, "' is damaged or was made by another version; remove it with ",
                   "`spraynic fabric delete ", name, "`"));
}

absl::StatusOr<const GraphFile*> ReadGraph(const fs::path& directory) {
  ASSIGN_OR_RETURN(const SharedFile file, SharedFile::Open(directory / kGraphFile));
  ASSIGN_OR_RETURN(const Mapping mapping, file.Map());
  const std::string saved(reinterpret_cast<const char*>(mapping.get()), file.size());
  const size_t end = saved.find('\0');
  return GraphFile::Parse(saved.substr(0, end), saved.substr(end + 1));
}

absl::StatusOr<std::optional<SwitchWiring>> ReadWiring(const fs::path& directory) {
  std::error_code ignored;
  if (!fs::exists(directory / kWiringFile, ignored)) return std::nullopt;
  ASSIGN_OR_RETURN(const SharedFile file, SharedFile::Open(directory / kWiringFile));
  if (file.size() != sizeof(SwitchWiring)) return Unreadable(directory.filename());
  ASSIGN_OR_RETURN(const Mapping mapping, file.Map());
  const auto wiring = LoadRaw<SwitchWiring>(mapping.get());
  if (wiring.place.prefix_count - 1 >= wiring.place.prefixes.size() ||
      wiring.place.host_count - 1 >= SwitchWiring::kMaxHosts) {
    return Unreadable(directory.filename());
  }
  return wiring;
}

}  // namespace

FabricConfig LocalFabricDefaults() { return {.link_gbps = 0, .hop_delay = 0}; }

LocalFabric::Layout::Layout(const FabricConfig& config, const Topology& topology)
    : counters_start(WholePages(sizeof(Header) + FabricState::SizeFor(config, topology))),
      counters_size(
          WholePages(sizeof(FabricCounters) + topology.switches().size() * sizeof(Traffic))) {}

LocalFabric::LocalFabric(const fs::path& directory, SharedFile file, FileLocks seat_locks,
                         Mapping mapping, const FabricConfig& config)
    : directory_(directory),
      name_(directory.filename()),
      file_(std::move(file)),
      seat_locks_(std::move(seat_locks)),
      mapping_(std::move(mapping)),
      header_(*reinterpret_cast<Header*>(mapping_.get())),
      config_(config),
      topology_(config),
      layout_(config, topology_),
      state_(topology_, &header_ + 1) {}

absl::Status LocalFabric::Build(const fs::path& directory, const FabricConfig& config,
                                const SwitchWiring* wiring) {
  const Topology topology(config);
  const Layout layout(config, topology);
  return fabric_directory::Make(directory, [&](const fs::path& draft) -> absl::Status {
    ASSIGN_OR_RETURN(SharedFile file, SharedFile::Create(draft / kStateFile, layout.file_size()));
    RETURN_IF_ERROR(file.Reserve(0, layout.counters_start));
    ASSIGN_OR_RETURN(const Mapping mapping, file.Map());
    auto* header = new (mapping.get()) Header{.format = kFormat, .config = config};
    FabricState(topology, header + 1).SetImpairments(config.impairments);
    if (wiring != nullptr) {
      RETURN_IF_ERROR(SharedFile::Replace(draft / kWiringFile, wiring, sizeof *wiring));
    }
    const GraphFile* graph = config.topology.graph;
    if (graph == nullptr) return absl::OkStatus();
    const std::string saved = graph->path + '\0' + graph->text;
    return SharedFile::Replace(draft / kGraphFile, saved.data(), saved.size());
  });
}

absl::StatusOr<std::unique_ptr<LocalFabric>> LocalFabric::Load(const fs::path& directory) {
  const std::string name = directory.filename();
  if (!Exists(directory) || (name == kDefaultFabric && IsLeftByAnotherVersion(directory))) {
    if (name != kDefaultFabric) return Missing(name);
    RETURN_IF_ERROR(Build(directory, LocalFabricDefaults()));
  }
  return Map(directory);
}

absl::StatusOr<std::unique_ptr<LocalFabric>> LocalFabric::Map(const fs::path& directory) {
  const std::string name = directory.filename();
  ASSIGN_OR_RETURN(SharedFile file, SharedFile::Open(directory / kStateFile));
  const size_t size = file.size();
  if (size < sizeof(Header)) return Unreadable(name);
  ASSIGN_OR_RETURN(Mapping mapping, file.Map());
  const auto& header = *reinterpret_cast<const Header*>(mapping.get());
  if (header.format != kFormat || header.seats_used > kMaxAttachments) return Unreadable(name);
  FabricConfig config = header.config;
  config.topology.graph = config.topology.kind == TopologySpec::kGraph
                              ? ReadGraph(directory).value_or(nullptr)
                              : nullptr;
  if (!CheckConfig(config).ok()) return Unreadable(name);
  ASSIGN_OR_RETURN(FileLocks seat_locks, FileLocks::Open(file.path()));
  std::unique_ptr<LocalFabric> fabric(new LocalFabric(
      directory, std::move(file), std::move(seat_locks), std::move(mapping), config));
  if (size != fabric->layout_.file_size()) return Unreadable(name);
  ASSIGN_OR_RETURN(fabric->wiring_, ReadWiring(directory));
  return fabric;
}

absl::Status LocalFabric::Create(absl::string_view name, const FabricConfig& config) {
  RETURN_IF_ERROR(CheckConfig(config));
  ASSIGN_OR_RETURN(const fs::path directory, fabric_directory::Of(name));
  ASSIGN_OR_RETURN(const ExclusiveSection lock, fabric_directory::Lock(directory));
  if (!Exists(directory)) return Build(directory, config);
  const std::string taken = directory.filename();
  return absl::AlreadyExistsError(absl::StrCat("fabric '", taken, "' exists already; remove it ",
                                               "first with `spraynic fabric delete ", taken, "`"));
}

absl::StatusOr<std::unique_ptr<LocalFabric>> LocalFabric::Open(absl::string_view name) {
  ASSIGN_OR_RETURN(const fs::path directory, fabric_directory::Of(name));
  ASSIGN_OR_RETURN(const ExclusiveSection lock, fabric_directory::Lock(directory));
  return Load(directory);
}

absl::StatusOr<std::unique_ptr<LocalFabric>> LocalFabric::Peek(absl::string_view name) {
  ASSIGN_OR_RETURN(const fs::path directory, fabric_directory::Of(name));
  return Map(directory);
}

absl::StatusOr<std::unique_ptr<LocalFabric>> LocalFabric::Join(absl::string_view name,
                                                               std::optional<int> host) {
  ASSIGN_OR_RETURN(const fs::path directory, fabric_directory::Of(name));
  ASSIGN_OR_RETURN(const ExclusiveSection lock, fabric_directory::Lock(directory));
  ASSIGN_OR_RETURN(std::unique_ptr<LocalFabric> fabric, Load(directory));
  fabric->ClearSeatsOfTheKilled();
  ASSIGN_OR_RETURN(const uint32_t chosen, fabric->ChooseHost(host));
  ASSIGN_OR_RETURN(const uint32_t share, fabric->ChooseShare(chosen));
  RETURN_IF_ERROR(fabric->TakeSeat(chosen, share));
  return fabric;
}

absl::StatusOr<std::unique_ptr<LocalFabric>> LocalFabric::JoinAsSwitch(absl::string_view name,
                                                                       const FabricConfig& config,
                                                                       const SwitchWiring& wiring) {
  ASSIGN_OR_RETURN(const fs::path directory, fabric_directory::Of(name));
  ASSIGN_OR_RETURN(const ExclusiveSection lock, fabric_directory::Lock(directory));
  bool in_use = false;
  if (Exists(directory)) {
    ASSIGN_OR_RETURN(const std::unique_ptr<LocalFabric> earlier, Load(directory));
    RETURN_IF_ERROR(earlier->CheckFitFor(config, wiring));
    in_use = !earlier->Members().empty();
  }
  if (!in_use) RETURN_IF_ERROR(Build(directory, config, &wiring));
  ASSIGN_OR_RETURN(std::unique_ptr<LocalFabric> fabric, Load(directory));
  fabric->ClearSeatsOfTheKilled();
  RETURN_IF_ERROR(fabric->TakeSeat(kSwitchHost, 0));
  return fabric;
}

// An unused fabric may be replaced, unless the user made it.
absl::Status LocalFabric::CheckFitFor(const FabricConfig& config,
                                      const SwitchWiring& wiring) const {
  const auto refuse = [this](absl::string_view why) {
    return absl::FailedPreconditionError(absl::StrCat("fabric '", name_, "' ", why));
  };
  if (Members().empty() && (wiring_ || name_ == kDefaultFabric)) return absl::OkStatus();
  if (!wiring_) {
    return refuse(absl::StrCat("has switches of its own, and this one makes the fabric behind it; ",
                               "choose another name, or run `spraynic fabric delete ", name_, "`"));
  }
  if (const MemberId other = MemberAt(kSwitchHost, 0); other != 0) {
    return refuse(absl::StrCat("already has a switch, process ", seat(other).pid.load(),
                               "; end that, or choose another name"));
  }
  if (wiring_->place == wiring.place && config_.topology.graph == config.topology.graph &&
      ToString(config_.topology) == ToString(config.topology)) {
    return absl::OkStatus();
  }
  return refuse(absl::StrCat("has programs that were given other addresses, planes or frame ",
                             "sizes; end those that `spraynic fabric show ", name_, "` lists"));
}

absl::Status LocalFabric::CheckOwnsFaults() const {
  if (!wiring_ || self_.host == kSwitchHost) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("fabric '", name_, "' stands behind `spraynic switch`; ",
                   "give the command at the prompt of that switch"));
}

std::vector<IpAddress> LocalFabric::AddressesOf(uint32_t host) const {
  return wiring_ ? wiring_->AddressesOf(host) : std::vector{HostIpv4(host), HostIpv6(host)};
}

absl::Status LocalFabric::Delete(absl::string_view name) {
  ASSIGN_OR_RETURN(const fs::path directory, fabric_directory::Of(name));
  ASSIGN_OR_RETURN(const ExclusiveSection lock, fabric_directory::Lock(directory));
  const std::string found = directory.filename();
  if (!Exists(directory)) return Missing(found);
  if (IsInUse(directory)) {
    return absl::FailedPreconditionError(
        absl::StrCat("fabric '", found, "' is in use; end the programs that `spraynic fabric show ",
                     found, "` lists"));
  }
  return fabric_directory::Remove(directory);
}

absl::StatusOr<std::vector<std::string>> LocalFabric::List() { return fabric_directory::Names(); }

FabricConfig LocalFabric::config() const {
  FabricConfig config = config_;
  config.impairments = state_.impairments();
  return config;
}

absl::Status LocalFabric::SetUp(std::span<const std::string> parts, bool up) {
  return EditParts(parts, [&](Part part) {
    state_.SetUp(part, up);
    if (up) state_.Degrade(part, {});
  });
}

absl::Status LocalFabric::Degrade(std::span<const std::string> parts,
                                  const Degradation& degradation) {
  return EditParts(parts, [&](Part part) { state_.Degrade(part, degradation); });
}

absl::Status LocalFabric::EditParts(std::span<const std::string> parts,
                                    absl::FunctionRef<void(Part)> edit) {
  RETURN_IF_ERROR(CheckOwnsFaults());
  std::vector<Part> found(parts.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    ASSIGN_OR_RETURN(found[i], topology_.FindPart(parts[i]));
  }
  ASSIGN_OR_RETURN(const ExclusiveSection lock, fabric_directory::Lock(directory_));
  for (const Part part : found) edit(part);
  WakeMembers();  // One that has lost or regained a port must tell its peers.
  return absl::OkStatus();
}

absl::Status LocalFabric::EditImpairments(absl::FunctionRef<absl::Status(FabricConfig&)> edit) {
  RETURN_IF_ERROR(CheckOwnsFaults());
  ASSIGN_OR_RETURN(const ExclusiveSection lock, fabric_directory::Lock(directory_));
  FabricConfig edited = config();
  RETURN_IF_ERROR(edit(edited));
  RETURN_IF_ERROR(CheckConfig(edited));
  state_.SetImpairments(edited.impairments);
  return absl::OkStatus();
}

SeatCounters LocalFabric::CountersOf(uint32_t seat) const {
  auto* counters = reinterpret_cast<FabricCounters*>(mapping_.get() + layout_.CountersOffset(seat));
  return {*counters, {reinterpret_cast<Traffic*>(counters + 1), topology_.switches().size()}};
}

}  // namespace spraynic
