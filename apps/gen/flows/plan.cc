#include "apps/gen/flows/plan.h"

#include <algorithm>
#include <filesystem>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "apps/common/workload_hosts.h"
#include "drivers/local/local_fabric.h"
#include "drivers/local/ring_files.h"
#include "lib/base/random.h"
#include "lib/base/status.h"
#include "lib/workload/traffic_spec.h"

namespace spraynic::gen::flows {
namespace {

using workload::Flow;
using workload::Workload;

// Two leaves of the default fabric, so that traffic crosses the spines.
constexpr uint32_t kDefaultHosts = 16;

// With no --hosts, on as few as will do.
absl::StatusOr<Workload> ParseOn(const LocalFabric& fabric, const std::string& spec,
                                 const Options& options) {
  workload::Hosts hosts = WorkloadHosts(fabric.topology());
  const uint32_t all = hosts.count;
  if (options.hosts > all) {
    return absl::InvalidArgumentError(absl::StrCat("--hosts is more than the ", all, " of fabric ",
                                                   fabric.name(), "; make a larger one"));
  }
  const uint32_t most = options.hosts.value_or(std::min(all, kMaxAttachments));
  for (hosts.count = options.hosts.value_or(std::min(all, kDefaultHosts));; ++hosts.count) {
    absl::StatusOr<Workload> workload = workload::ParseTraffic(spec, hosts, options.seed);
    if (!absl::IsOutOfRange(workload.status()) || hosts.count == most) return workload;
  }
}

absl::Status CheckHostCount(const Workload& workload) {
  absl::flat_hash_set<uint32_t> hosts;
  for (const Flow& flow : workload.flows) {
    hosts.insert({flow.source, flow.destination});
    if (hosts.size() > kMaxAttachments) {
      return absl::InvalidArgumentError(absl::StrCat(
          "at most ", kMaxAttachments, " hosts can take part; `spraynic sim` runs more"));
    }
  }
  return absl::OkStatus();
}

// Acknowledgements need a ring too, so two hosts that have a pair have a ring each way.
absl::Status CheckRoomForRings(const LocalFabric& fabric, std::span<const Pair> pairs) {
  absl::flat_hash_set<std::pair<uint32_t, uint32_t>> neighbours;
  absl::flat_hash_set<uint32_t> hosts;
  for (const Pair& pair : pairs) {
    neighbours.insert(std::minmax(pair.source, pair.destination));
    hosts.insert({pair.source, pair.destination});
  }
  const uint64_t available = RoomForRingsIn(fabric.directory());
  const uint64_t needed =
      2 * neighbours.size() * Ring::FileSize(RingCapacityFor(available, hosts.size()));
  // A file system in memory may be as large as all of it, so half is left for everything else.
  const uint64_t room = available / 2;
  if (needed <= room) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the rings between these hosts need ", needed >> 20, " MiB, and ",
                   fabric.directory().string(), " can spare ", room >> 20,
                   "; use fewer hosts, or set SPRAYNIC_DIR to a larger file system"));
}

// A rank does not hear of the others' flows while it runs.
absl::Status CheckTriggersAreLocal(const Workload& workload) {
  std::vector<std::optional<uint32_t>> homes(workload.triggers.size());
  for (const Flow& flow : workload.flows) {
    for (const auto& [trigger, host] :
         {std::pair(flow.waits_for, flow.source), std::pair(flow.on_sent, flow.source),
          std::pair(flow.on_received, flow.destination)}) {
      if (trigger == workload::kNoTrigger) continue;
      const uint32_t home = std::exchange(homes[trigger], host).value_or(host);
      if (home == host) continue;
      return absl::InvalidArgumentError(absl::StrCat(
          "hosts ", home, " and ", host, " share a trigger, so they must run without --rank"));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckDevice(const DeviceOptions& device, const Options& options) {
  if (device.queues > 1 || !device.polling_cores.empty()) {
    return absl::InvalidArgumentError(
        "--queues and --poll-cores do not go with --traffic; name its cores as in `-l 0-1 --`");
  }
  if (!device.host || options.rank) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "--host does not go with --traffic, which plays many; move the pattern with first=");
}

}  // namespace

absl::StatusOr<Plan> Plan::Make(const Options& options) {
  Plan plan;
  ASSIGN_OR_RETURN(plan.device, OptionsFromEnvironment());
  RETURN_IF_ERROR(CheckDevice(plan.device, options));
  const std::string spec = options.workload.value_or("");
  std::unique_ptr<LocalFabric> fabric;
  if (plan.device.uses_dpdk()) {
    ASSIGN_OR_RETURN(plan.workload,
                     workload::ParseTraffic(spec, {options.hosts.value_or(0)}, options.seed));
  } else {
    ASSIGN_OR_RETURN(fabric, LocalFabric::Open(plan.device.fabric.value_or(kDefaultFabric)));
    ASSIGN_OR_RETURN(plan.workload, ParseOn(*fabric, spec, options));
  }
  RETURN_IF_ERROR(CheckHostCount(plan.workload));
  plan.pairs = PairsOf(plan.workload);
  if (fabric != nullptr) RETURN_IF_ERROR(CheckRoomForRings(*fabric, plan.pairs));
  plan.own_hosts = plan.hosts = HostsOf(plan.pairs);
  if (!options.rank) return plan;
  if (!std::ranges::binary_search(plan.hosts, *options.rank)) {
    return absl::InvalidArgumentError(
        absl::StrCat("host ", *options.rank, " has no flows, so it needs no --rank"));
  }
  RETURN_IF_ERROR(CheckTriggersAreLocal(plan.workload));
  plan.own_hosts = {*options.rank};
  return plan;
}

DeviceOptions Plan::DeviceOf(uint32_t host) const {
  DeviceOptions own = device;
  if (!own.uses_dpdk()) own.host = own.host.value_or(host);
  if (own_hosts.size() > 1 && !own.pcap_file.empty()) {
    std::filesystem::path file = own.pcap_file;
    own.pcap_file = file.replace_extension(absl::StrCat("h", host, file.extension().string()));
  }
  return own;
}

uint64_t Plan::Fingerprint() const {
  return MixBits(workload::Fingerprint(workload) + static_cast<uint64_t>(device.nic.transport));
}

}  // namespace spraynic::gen::flows
