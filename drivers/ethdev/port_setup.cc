// Making and unmaking a port.
#include <rte_dev.h>

#include <algorithm>
#include <atomic>
#include <bitset>
#include <chrono>
#include <set>
#include <thread>

#include "absl/strings/str_cat.h"
#include "drivers/ethdev/descriptors.h"
#include "drivers/ethdev/devargs.h"
#include "drivers/ethdev/eal.h"
#include "drivers/ethdev/interfaces.h"
#include "drivers/ethdev/memif_control.h"
#include "drivers/ethdev/port.h"
#include "drivers/ethdev/port_checks.h"
#include "drivers/ethdev/restraint.h"
#include "lib/base/clock.h"
#include "lib/base/ports.h"
#include "lib/base/status.h"

namespace spraynic::ethdev {
namespace {

constexpr Nanos kServerPatience = 3 * kSecond;

constexpr std::chrono::milliseconds kXdpReleaseTime{100};
constexpr int kXdpAttempts = 4;
std::atomic<std::chrono::steady_clock::time_point> last_xdp_close;

// Guarded by the ControlLock.
std::bitset<RTE_MAX_ETHPORTS> ports_in_use;

const char* Remedy(PortSpec::Kind kind) {
  switch (kind) {
    case PortSpec::Kind::kAfPacket:
      return "check its options, and that `ulimit -l` allows 5 MB for each port";
    case PortSpec::Kind::kAfXdp:
      return "it needs root, an MTU below 3500, and as many channels as --queues (`ethtool -L`); "
             "af_packet needs less";
    case PortSpec::Kind::kTap:
      return "it needs CAP_NET_ADMIN, and a new name or that of a tap made with `ip tuntap add "
             "NAME mode tap multi_queue`";
    case PortSpec::Kind::kPci:
      return "it needs free huge pages and no other user, and must be among the first ports that "
             "the process opens";
    case PortSpec::Kind::kMemif:
    case PortSpec::Kind::kDevargs:
      break;
  }
  return "check its options against DPDK's guide to that driver";
}

absl::Status WithRemedy(const absl::Status& status, PortSpec::Kind kind) {
  // A limit that has been passed comes with its own remedy.
  if (status.ok() || absl::IsOutOfRange(status)) return status;
  return {status.code(), absl::StrCat(status.message(), "; ", Remedy(kind))};
}

std::vector<uint16_t> UnusedPorts() {
  const ControlLock lock;
  std::vector<uint16_t> ids;
  uint16_t id = 0;
  RTE_ETH_FOREACH_DEV(id) {
    if (!ports_in_use[id]) ids.push_back(id);
  }
  return ids;
}

}  // namespace

absl::StatusOr<std::vector<std::unique_ptr<Port>>> Port::OpenAll(
    const std::vector<std::string>& names, const std::vector<std::string>& eal_args,
    int queue_count) {
  ASSIGN_OR_RETURN(const std::vector<PortSpec> specs, ParsePortSpecs(names));
  if (specs.empty() && eal_args.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("no port was named; name one such as af_packet:IFACE; ", UsableInterfaces()));
  }
  for (const PortSpec& spec : specs) RETURN_IF_ERROR(CheckPort(spec, eal_args));
  if (const absl::Status started = StartEal(eal_args, specs, queue_count); !started.ok()) {
    const auto pci = std::ranges::find(specs, PortSpec::Kind::kPci, &PortSpec::kind);
    return pci == specs.end() ? started : PortError(pci->text, WithRemedy(started, pci->kind));
  }

  std::vector<std::unique_ptr<Port>> ports;
  for (const PortSpec& spec : specs) {
    ASSIGN_OR_RETURN(ports.emplace_back(), Open(spec, queue_count));
  }
  if (!ports.empty()) return ports;

  // EAL reports success even if none of its devices could be made.
  const std::vector<uint16_t> ids = UnusedPorts();
  if (ids.empty() || ids.size() > kMaxPorts) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the EAL arguments made ", ids.size(), " free ports, and a NIC needs 1 to ", kMaxPorts,
        "; name each with --vdev or -a (SPRAYNIC_LOG=debug shows DPDK's log); ",
        UsableInterfaces()));
  }
  for (const uint16_t id : ids) {
    char name[RTE_ETH_NAME_MAX_LEN] = "";
    rte_eth_dev_get_name_by_port(id, name);
    Port& port = *ports.emplace_back(new Port(name, queue_count));
    const ControlLock lock(&port.shared_);
    if (const absl::Status status = port.Adopt(id); !status.ok()) return PortError(name, status);
  }
  return ports;
}

// The kernel frees the queue of a closed XDP socket a little later, and until then refuses another.
absl::StatusOr<std::unique_ptr<Port>> Port::Open(const PortSpec& spec, int queue_count) {
  const bool xdp = spec.kind == PortSpec::Kind::kAfXdp;
  for (int attempt = 1;; ++attempt) {
    if (xdp) std::this_thread::sleep_until(last_xdp_close.load() + attempt * kXdpReleaseTime);
    std::unique_ptr<Port> port(new Port(spec.text, queue_count));
    const absl::Status status = port->Create(spec);
    if (status.ok()) return port;
    const bool queue_was_refused = port->pool() != nullptr && !port->started_;
    if (!xdp || !queue_was_refused || attempt == kXdpAttempts) return PortError(spec.text, status);
  }
}

absl::Status Port::Create(const PortSpec& spec) {
  ASSIGN_OR_RETURN(Devargs devargs, Devargs::For(spec, pools_.size()));
  {
    const ControlLock lock(&shared_);
    ForgetDpdkLog();
    const std::set<int> earlier = PacketDescriptors();
    uint16_t id = 0;
    if (rte_eth_dev_get_port_by_name(devargs.name.c_str(), &id) != 0) {
      const auto probe = [&] { return rte_dev_probe(devargs.text.c_str()); };
      int result = spec.kind == PortSpec::Kind::kAfPacket ? RunRestrained(probe) : probe();
      if (result >= 0) result = rte_eth_dev_get_port_by_name(devargs.name.c_str(), &id);
      rte_eth_dev_info device{};
      if (result >= 0) result = rte_eth_dev_info_get(id, &device);
      RETURN_IF_ERROR(WithRemedy(DpdkResult(result, "create it"), spec.kind));
      created_ = device.device;
    }
    const std::vector<int> probed = DescriptorsSince(earlier);
    RETURN_IF_ERROR(WithRemedy(Adopt(id), spec.kind));
    // The other PMDs make a queue's descriptor as they set it up.
    if (traits_.pmd == Pmd::kAfPacket) traits_.descriptors = probed;
    if (spec.kind == PortSpec::Kind::kAfPacket) JoinInFanout(probed);
    for (const int fd : DescriptorsSince(earlier)) HideFromProgram(fd);
    if (spec.kind == PortSpec::Kind::kAfXdp) RETURN_IF_ERROR(WithRemedy(TakeXdpHook(), spec.kind));
  }
  devargs.election = {};
  return devargs.peer_is_waiting ? AwaitServer() : absl::OkStatus();
}

absl::Status Port::Adopt(uint16_t id) {
  if (ports_in_use[id]) return absl::AlreadyExistsError("this process is already using it");
  ports_in_use[id] = true;
  id_ = id;
  rte_eth_dev_info device{};
  RETURN_IF_ERROR(DpdkResult(rte_eth_dev_info_get(id_, &device), "query it"));
  const absl::string_view driver = device.driver_name;
  traits_.pmd = driver == "net_af_packet" ? Pmd::kAfPacket
                : driver == "net_af_xdp"  ? Pmd::kAfXdp
                : driver == "net_tap"     ? Pmd::kTap
                : driver == "net_memif"   ? Pmd::kMemif
                                          : Pmd::kOther;
  if (traits_.pmd != Pmd::kMemif && traits_.pmd != Pmd::kOther) traits_.interface = device.if_index;
  dials_ = traits_.pmd == Pmd::kMemif && Devarg(device, "role") != "server";

  // A server that EAL made goes on accepting clients between users. This hangs up on them.
  if (traits_.pmd == Pmd::kMemif && device.nb_rx_queues != 0 && rte_eth_dev_start(id_) == 0) {
    rte_eth_dev_stop(id_);
  }
  RETURN_IF_ERROR(Configure(device));
  const auto start = [this] { return rte_eth_dev_start(id_); };
  const bool hosts_own = traits_.pmd == Pmd::kAfPacket || traits_.pmd == Pmd::kAfXdp;
  const int result = hosts_own ? RunRestrained(start) : start();
  started_ = result == 0;
  // A client whose server has yet to come is just a port with no link.
  if (!started_ && !dials_) return DpdkError("start it", result);
  return Describe(device);
}

absl::Status Port::TakeXdpHook() {
  rte_eth_dev_info device{};
  RETURN_IF_ERROR(DpdkResult(rte_eth_dev_info_get(id_, &device), "query it"));
  if (!Devarg(device, "xdp_prog").empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(xdp_hook_,
                   XdpHook::Take(traits_.interface, NumberDevarg(device, "start_queue", 0),
                                 traits_.descriptors));
  return absl::OkStatus();
}

absl::Status Port::AwaitServer() {
  const Nanos deadline = MonotonicNow() + kServerPatience;
  while (!HasLink(MonotonicNow())) {
    if (MonotonicNow() > deadline) {
      return absl::UnavailableError(
          "its server does not accept this process; a memif joins just two, so if it has both "
          "ends choose another socket, and otherwise give both ends the same id and --queues");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return absl::OkStatus();
}

Port::~Port() {
  const ControlLock lock(&shared_);
  xdp_hook_.reset();
  if (id_ != RTE_MAX_ETHPORTS) {
    ports_in_use[id_] = false;
    rte_eth_dev_stop(id_);
  }
  if (created_ != nullptr) {
    // With some releases of libxdp the sockets stay open, and keep the interface's queues.
    CloseIfLeftOpen(traits_.pmd == Pmd::kAfXdp ? traits_.descriptors : std::vector<int>(),
                    [this] { rte_dev_remove(created_); });
  }
  if (traits_.pmd == Pmd::kAfXdp) last_xdp_close = std::chrono::steady_clock::now();
  if (traits_.pmd == Pmd::kMemif) lock.CloseOwnersSockets();
}

}  // namespace spraynic::ethdev
