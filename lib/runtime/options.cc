#include "lib/runtime/options.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/base/status.h"
#include "lib/runtime/option_values.h"

namespace spraynic {
namespace {

using Text = absl::string_view;
using Kind = DeviceOption::Kind;

constexpr uint16_t kMax16 = std::numeric_limits<uint16_t>::max();
constexpr size_t kMebibyte = 1 << 20;
constexpr size_t kMaxReorderMebibytes = 1 << 16;

template <typename String>
absl::Status Keep(Text text, String& out) {
  out = std::string(text);
  return absl::OkStatus();
}

absl::Status SplitInto(Text text, Text separators, std::vector<std::string>& out) {
  for (const Text word :
       absl::StrSplit(text, absl::ByAnyChar(separators), absl::SkipWhitespace())) {
    out.emplace_back(absl::StripAsciiWhitespace(word));
  }
  return absl::OkStatus();
}

absl::Status SplitList(Text text, std::vector<std::string>& out) {
  return SplitInto(text, {&DeviceOption::kListSeparator, 1}, out);
}

constexpr auto kOptions =
    std::to_array<DeviceOption>(
        {
            {"--transport", "SPRAYNIC_TRANSPORT", "NAME",
             "What carries RC QPs: uet (the default, except in gen), mrc or roce",
             [](Text text, DeviceOptions& out) { return ParseTransport(text, out.nic.transport); }},

            // The local fabric.
            {"--fabric", "SPRAYNIC_FABRIC", "NAME", "The local fabric to join",
             [](Text text, DeviceOptions& out) { return Keep(text, out.fabric); }},
            {"--host", "SPRAYNIC_HOST", "N",
             "The host to be on that fabric, instead of the next free one",
             [](Text text, DeviceOptions& out) {
               return ParseNumber(text, 0, std::numeric_limits<int>::max(), out.host);
             }},

            // DPDK ports.
            {"--port", "SPRAYNIC_PORT", "PORT",
             "A DPDK port, once for each plane: af_packet:IFACE, af_xdp:IFACE, tap:NAME, "
             "memif:SOCKET, "
             "a PCI address or devargs",
             [](Text text, DeviceOptions& out) { return SplitList(text, out.ethdev.ports); },
             Kind::kList},
            {"--address", "SPRAYNIC_ADDRESS", "IP/LEN",
             "The address on those ports, or one of each family",
             [](Text text, DeviceOptions& out) { return Keep(text, out.ethdev.address); }},
            {"--topology", "SPRAYNIC_TOPOLOGY", "SPEC",
             "The network behind those ports, if its switches follow uSIDs",
             [](Text text, DeviceOptions& out) { return Keep(text, out.ethdev.topology); }},
            {"--gateway", "SPRAYNIC_GATEWAY", "HOP[@PLANE]",
             "The router, by IP or MAC address, for what is outside the subnet",
             [](Text text, DeviceOptions& out) { return SplitList(text, out.ethdev.gateways); },
             Kind::kList},
            {"--route", "SPRAYNIC_ROUTE", "PREFIX=HOP[@PLANE]",
             "A static next hop, by IP or MAC address",
             [](Text text, DeviceOptions& out) { return SplitList(text, out.ethdev.routes); },
             Kind::kList},
            {"--vlan", "SPRAYNIC_VLAN", "ID[,PRIORITY]", "The VLAN to be in on those ports",
             [](Text text, DeviceOptions& out) { return ParseVlan(text, out.ethdev.vlan); }},
            {"--eal", "SPRAYNIC_EAL", "ARGUMENTS", "More arguments for DPDK's EAL",
             [](Text text, DeviceOptions& out) {
               return SplitInto(text, " \t\r\n", out.ethdev.eal_args);
             }},

            // Cores.
            {"--queues", "SPRAYNIC_QUEUES", "N",
             "Queues that run in parallel; each opening of the device takes the least used",
             [](Text text, DeviceOptions& out) {
               return ParseNumber(text, 1, kMaxQueues, out.queues);
             }},
            {"--poll-cores", "SPRAYNIC_POLL_CORES", "LIST",
             "A core for each queue, such as 2,4-6, that does nothing but drive it",
             [](Text text, DeviceOptions& out) { return ParseCores(text, out.polling_cores); }},

            // Records.
            {"--pcap", "SPRAYNIC_PCAP", "FILE", "Capture every frame sent or received",
             [](Text text, DeviceOptions& out) { return Keep(text, out.pcap_file); }, Kind::kFile},
            {"--stats", "SPRAYNIC_STATS", "FILE", "Append the final counters as a line of JSON",
             [](Text text, DeviceOptions& out) { return Keep(text, out.stats_file); }, Kind::kFile},

            // UET.
            {"--uet-cc", "SPRAYNIC_UET_CC", "NAME", "Congestion control: nscc, rccc or both",
             [](Text text, DeviceOptions& out) {
               return ParseCongestion(text, out.nic.uet.congestion);
             }},
            {"--uet-paths", "SPRAYNIC_UET_PATHS",
             "NAME", "Path selection: oblivious, bitmap, reps or mixed",
             [](Text text, DeviceOptions& out) {
               return ParseSpraying(text, out.nic.uet.spraying);
             }},
            {"--uet-ordered", "SPRAYNIC_UET_ORDERED",
             "MODE", "The delivery mode of ordered traffic: rud (sprayed) or rod (one path)",
             [](Text text, DeviceOptions& out) {
               return ParseOrderedDelivery(text, out.nic.uet.ordered_delivery);
             }},
            {"--uet-over", "SPRAYNIC_UET_OVER", "udp|ip", "The encapsulation",
             [](Text text, DeviceOptions& out) { return ParseIpOnly(text, out.nic.uet.ip_only); }},
            {"--uet-port", "SPRAYNIC_UET_PORT", "N", "UET's UDP destination port",
             [](Text text, DeviceOptions& out) {
               return ParseNumber(text, 1, kMax16, out.nic.uet.udp_port);
             }},
            {"--uet-job", "SPRAYNIC_UET_JOB", "ID", "The JobID that messages carry, and must have",
             [](Text text, DeviceOptions& out) {
               return ParseNumber(text, 0, uet::kMaxJob, out.nic.uet.job);
             }},
            {"--uet-keys", "SPRAYNIC_UET_KEYS",
             "FILE", "Encrypt and authenticate UET with the keys that `spraynic keys` put there",
             [](Text text, DeviceOptions& out) { return Keep(text, out.key_file); }, Kind::kFile},

            // MRC. The first two, the MPR, the code points and the reorder memory serve UET too.
            {"--ev-mode", "SPRAYNIC_EV_MODE",
             "MODE", "Where the entropy value goes: udp, structured, srv6 or srv6-srh",
             [](Text text, DeviceOptions& out) { return ParseEvMode(text, out.nic.mrc.ev_mode); }},
            {"--evs", "SPRAYNIC_EVS", "N", "Entropy values, and so paths, for each QP",
             [](Text text, DeviceOptions& out) {
               return ParseNumber(text, 1, EvSet::kMaxCount, out.nic.mrc.ev_count);
             }},
            {"--ev-profile", "SPRAYNIC_EV_PROFILE", "ID",
             "The controller's EV profile for QPs that name none",
             [](Text text, DeviceOptions& out) {
               return ParseNumber(text, 0, UINT64_MAX, out.ev_profile);
             }},
            {"--cc-profile", "SPRAYNIC_CC_PROFILE", "ID",
             "Likewise, its congestion control profile",
             [](Text text,
                DeviceOptions& out) { return ParseNumber(text, 0, UINT64_MAX, out.cc_profile); }},
            {"--first-window", "SPRAYNIC_FIRST_WINDOW", "N",
             "Packets that a new connection may send before it hears anything; 0 for automatic",
             [](Text text, DeviceOptions& out) {
               return ParseNumber(text, 0, 1 << 16, out.nic.mrc.first_window);
             }},
            {"--mpr", "SPRAYNIC_MPR", "N", "The maximum PSN range, in units of 128 packets",
             [](Text text, DeviceOptions& out) {
               return ParseNumber(text, 1, mrc::Capabilities::kMaxMpr, out.nic.mrc.local.mpr);
             }},
            {"--udp-port", "SPRAYNIC_UDP_PORT", "N", "The UDP destination port of MRC and RoCEv2",
             [](Text text, DeviceOptions& out) {
               return ParseNumber(text, 1, kMax16, out.nic.wire.udp_port);
             }},
            {"--control-pkey", "SPRAYNIC_CONTROL_PKEY", "N", "The partition key of control packets",
             [](Text text, DeviceOptions& out) {
               return ParseNumber(text, 0, kMax16, out.nic.wire.control_pkey);
             }},
            {"--dscp", "SPRAYNIC_DSCP", "NAME=N,...",
             "Code points: no-trim, trimmable, retransmit, trimmed, trimmed-last-hop, control",
             [](Text text, DeviceOptions& out) { return ParseDscpPlan(text, out.nic.wire.dscp); }},
            {"--dynamic-mpr", "SPRAYNIC_DYNAMIC_MPR", "on|off", "Let SACKs change the PSN range",
             [](Text text, DeviceOptions& out) {
               return ParseSwitch(text, out.nic.mrc.local.dynamic_mpr);
             }},
            {"--trim-nacks", "SPRAYNIC_TRIM_NACKS", "on|off", "Answer a trimmed packet with a NACK",
             [](Text text, DeviceOptions& out) {
               return ParseSwitch(text, out.nic.mrc.local.trim_nacks);
             }},
            {"--service-time", "SPRAYNIC_SERVICE_TIME", "on|off",
             "Report the time that a packet spent in the responder",
             [](Text text, DeviceOptions& out) {
               return ParseSwitch(text, out.nic.mrc.local.service_time);
             }},
            {"--timestamps", "SPRAYNIC_TIMESTAMPS", "on|off",
             "Put a timestamp header on data packets",
             [](Text text,
                DeviceOptions& out) { return ParseSwitch(text, out.nic.mrc.timestamps); }},
            {"--flow-control", "SPRAYNIC_FLOW_CONTROL", "on|off",
             "Slow the peer down when reorder memory runs short",
             [](Text text, DeviceOptions& out) {
               return ParseSwitch(text, out.nic.mrc.flow_control);
             }},
            {"--window-nacks", "SPRAYNIC_WINDOW_NACKS", "on|off",
             "Answer an MRC packet beyond the PSN window with a NACK",
             [](Text text, DeviceOptions& out) {
               return ParseSwitch(text, out.nic.mrc.nack_out_of_window);
             }},
            {"--mrc-retry", "SPRAYNIC_MRC_RETRY", "TIMEOUT,LINEAR,EXPONENTIAL",
             "MRC's timer and retry counts, instead of each QP's timeout and retry_cnt",
             [](Text text, DeviceOptions& out) {
               return ParseRetryPolicy(text, out.nic.mrc.retry);
             }},
            {"--reorder-memory", "SPRAYNIC_REORDER_MEMORY", "MIB",
             "The most memory for packets that wait for their turn",
             [](Text text, DeviceOptions& out) {
               ASSIGN_OR_RETURN(const uint64_t mebibytes,
                                NumberBetween(text, 1, kMaxReorderMebibytes));
               out.nic.reorder_memory = mebibytes * kMebibyte;
               return absl::OkStatus();
             }},
        });

absl::Status CheckTogether(const DeviceOptions& options) {
  if (options.nic.uet.udp_port == options.nic.wire.udp_port) {
    return absl::InvalidArgumentError(
        absl::StrCat("UET cannot share UDP port ", options.nic.wire.udp_port,
                     " with MRC and RoCEv2; change --uet-port or --udp-port"));
  }
  if (!options.key_file.empty() && options.nic.transport != Transport::kUet) {
    return absl::InvalidArgumentError(
        "only UET can be encrypted; with --uet-keys, give --transport uet");
  }
  if (!options.polling_cores.empty() && std::ssize(options.polling_cores) != options.queues) {
    return absl::InvalidArgumentError("--poll-cores needs one core for each of the --queues");
  }
  if (!options.uses_dpdk()) {
    if (!options.ethdev.gateways.empty() || !options.ethdev.routes.empty() || options.ethdev.vlan) {
      return absl::InvalidArgumentError("--gateway, --route and --vlan need a port; add --port");
    }
    if (options.ethdev.topology.empty()) return absl::OkStatus();
    return absl::InvalidArgumentError(
        "--topology describes the network behind --port; for a local fabric, give it to "
        "`spraynic fabric create`");
  }
  if (options.fabric || options.host) {
    return absl::InvalidArgumentError(
        "--fabric and --host are for a local fabric, and --port and --address for DPDK; "
        "give one kind");
  }
  if (options.ethdev.address.empty()) {
    return absl::InvalidArgumentError("--port needs an address; add --address IP/LEN");
  }
  if (options.ethdev.ports.empty() && options.ethdev.eal_args.empty()) {
    return absl::InvalidArgumentError("--address needs a port; add --port");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status DeviceOption::Apply(absl::string_view text, DeviceOptions& options) const {
  text = absl::StripAsciiWhitespace(text);
  return text.empty() ? absl::OkStatus() : parse(text, options);
}

std::span<const DeviceOption> AllDeviceOptions() { return kOptions; }

void ShareTransportSettings(NicConfig& nic) {
  nic.mrc.peer = nic.mrc.local;
  nic.uet.ev_mode = nic.mrc.ev_mode;
  nic.uet.first_window = nic.mrc.first_window;
  nic.uet.ev_count = nic.mrc.ev_count;
  nic.uet.mpr = nic.mrc.local.mpr;
}

absl::StatusOr<DeviceOptions> OptionsFromEnvironment() {
  DeviceOptions options;
  for (const DeviceOption& option : kOptions) {
    const absl::Status status =
        option.Apply(absl::NullSafeStringView(std::getenv(option.variable)), options);
    if (!status.ok()) {
      return absl::InvalidArgumentError(absl::StrCat(option.variable, ": ", status.message()));
    }
  }
  if (options.queues == 0) options.queues = std::max<int>(options.polling_cores.size(), 1);
  RETURN_IF_ERROR(CheckTogether(options));
  ShareTransportSettings(options.nic);
  options.ethdev.roce_port = options.nic.wire.udp_port;
  options.ethdev.uet_port = options.nic.uet.udp_port;
  return options;
}

}  // namespace spraynic
