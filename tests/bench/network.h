// What the two ends of a run are joined by.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tests/bench/launch.h"

namespace spraynic::bench {

// af_packet and af_xdp are on a veth pair, and the two taps are joined by a Linux bridge.
enum class Wire : uint8_t { kLocalFabric, kMemif, kAfPacket, kAfXdp, kTap };

const char* NameOf(Wire wire);
// Enough for the largest path MTU that a kernel wire allows.
int MtuOf(Wire wire);
std::string KernelAddress(int side);

struct Path {
  std::string transport = "uet";
  Wire wire = Wire::kLocalFabric;
  double loss = 0;  // These two are shares of the packets, on the local fabric.
  double reorder = 0;
  bool encrypted = false;
};

std::string TransportTitle(const std::string& transport);
std::string Describe(const Path& path);
// Rough figures for a stream and for each small message, by which runs are given their length.
double ExpectedGbps(const Path& path);
double ExpectedMicroseconds(const Path& path);

// Network namespaces with the interfaces of a wire that crosses the kernel.
class KernelWire {
 public:
  explicit KernelWire(Wire wire);

  std::string InterfaceOf(int side) const;
  // For the programs' TCP set-up.
  std::string ServerAddress() const;
  Command Inside(int side, const Command& command) const;

 private:
  Wire wire_;
  testing::VethPair veth_;
};

// A path of its own for one run.
class Network {
 public:
  explicit Network(Path path);

  // `spraynic run` for one side, up to and including the `--`.
  Words Launcher(int side, const Words& options = {}) const;
  // `program` with our device, on the core and in the namespace of `side`.
  Command On(int side, const Words& program, const Words& options = {}) const;
  std::string ServerAddress() const { return kernel_ ? kernel_->ServerAddress() : "127.0.0.1"; }
  std::string File(const char* name) const { return directory_.path() / name; }

 private:
  Words WireOptions(int side) const;

  Path path_;
  testing::TemporaryDirectory directory_;
  std::optional<KernelWire> kernel_;
};

}  // namespace spraynic::bench
