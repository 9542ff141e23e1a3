#include "tests/bench/network.h"

#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace spraynic::bench {

const char* NameOf(Wire wire) {
  return std::array{"local", "memif", "af_packet", "af_xdp", "tap"}[static_cast<size_t>(wire)];
}

int MtuOf(Wire wire) {
  if (wire == Wire::kAfPacket) return 4200;
  return wire == Wire::kAfXdp ? 2200 : 1500;
}

std::string KernelAddress(int side) { return absl::StrCat("10.77.0.", side + 1); }

std::string TransportTitle(const std::string& transport) {
  return transport == "roce" ? "RoCEv2" : absl::AsciiStrToUpper(transport);
}

std::string Describe(const Path& path) {
  std::string text = TransportTitle(path.transport);
  if (path.wire != Wire::kLocalFabric) absl::StrAppend(&text, " on ", NameOf(path.wire));
  if (path.loss > 0) absl::StrAppend(&text, ", ", 100 * path.loss, "% lost");
  if (path.reorder > 0) absl::StrAppend(&text, ", ", 100 * path.reorder, "% reordered");
  if (path.encrypted) text += ", encrypted";
  return text;
}

double ExpectedGbps(const Path& path) {
  if (path.encrypted) return 20;
  return std::array{200, 130, 9, 8, 3}[static_cast<size_t>(path.wire)];
}

double ExpectedMicroseconds(const Path& path) { return path.wire <= Wire::kMemif ? 0.3 : 3; }

KernelWire::KernelWire(Wire wire) : wire_(wire), veth_(MtuOf(wire)) {
  if (wire != Wire::kTap) {
    for (const int side : {kClient, kServer}) veth_.AddAddress(side, KernelAddress(side) + "/24");
    return;
  }
  const auto ip = [&](const Words& words) { Run(Inside(kServer, {.argv = Words{"ip"} + words})); };
  ip({"link", "add", "bridge0", "up", "type", "bridge"});
  for (const int side : {kClient, kServer}) {
    ip({"tuntap", "add", InterfaceOf(side), "mode", "tap", "multi_queue"});
    ip({"link", "set", InterfaceOf(side), "master", "bridge0"});
  }
}

std::string KernelWire::InterfaceOf(int side) const {
  return wire_ == Wire::kTap ? absl::StrCat("tap", side) : testing::VethPair::kInterface;
}

// A NIC behind a tap has an address that the kernel does not.
std::string KernelWire::ServerAddress() const {
  return wire_ == Wire::kTap ? "127.0.0.1" : KernelAddress(kServer);
}

// Both taps are in the server's namespace.
Command KernelWire::Inside(int side, const Command& command) const {
  return veth_.Inside(wire_ == Wire::kTap ? kServer : side, command);
}

Network::Network(Path path) : path_(std::move(path)) {
  if (path_.encrypted) Run(testing::Spraynic({"keys", "create", File("keys")}));
  if (path_.wire == Wire::kLocalFabric) {
    Run(testing::Spraynic({"fabric", "create", "bench", "--loss", absl::StrCat(path_.loss),
                           "--reorder", absl::StrCat(path_.reorder)}));
  } else if (path_.wire != Wire::kMemif) {
    kernel_.emplace(path_.wire);
  }
}

Words Network::WireOptions(int side) const {
  if (path_.wire == Wire::kLocalFabric) return {"--fabric", "bench"};
  if (kernel_) {
    return {"--port", absl::StrCat(NameOf(path_.wire), ":", kernel_->InterfaceOf(side)),
            "--address", KernelAddress(side) + "/24"};
  }
  // Hosts 0 and 8, which are on different leaves and so have routes of four uSIDs.
  return {"--port",     "memif:" + File("memif"),
          "--address",  absl::StrCat("10.200.0.", 1 + 8 * side, "/14"),
          "--topology", "multiplane:planes=1"};
}

Words Network::Launcher(int side, const Words& options) const {
  return Words{testing::SpraynicPath(), "run", "--transport", path_.transport} + WireOptions(side) +
         (path_.encrypted ? Words{"--uet-keys", File("keys")} : Words()) + options + Words{"--"};
}

Command Network::On(int side, const Words& program, const Words& options) const {
  const Command pinned = OnCore(side, Launcher(side, options) + program);
  return kernel_ ? kernel_->Inside(side, pinned) : pinned;
}

}  // namespace spraynic::bench
