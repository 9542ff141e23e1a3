// Runs of UCX, libfabric and Open MPI, on our device and on loopback.
#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "tests/bench/measures.h"

namespace spraynic::bench {
namespace {

// Fields of ucx_perftest's last line.
constexpr size_t kUcxMedianField = 2, kUcxMeanField = 4;

std::string UcxTitle(const std::optional<Path>& path, const std::string& test, uint64_t size) {
  return absl::StrCat(path ? Describe(*path) : "TCP", ": UCX ", test, ", ", SizeName(size));
}

double UcxMicroseconds(const std::optional<Path>& path, const std::string& test, uint64_t size,
                       const std::string& count, size_t field, const Words& options = {}) {
  const std::optional<Network> network(path);
  const uint16_t port = testing::FreeTcpPort();
  const auto command = [&](int side, const Words& more) {
    const Words words = Words{"ucx_perftest", "-p", absl::StrCat(port)} + more;
    if (network) return network->On(side, words);
    Command pinned = OnCore(side, words);
    pinned.environment = {{"UCX_TLS", "tcp"}, {"UCX_NET_DEVICES", "lo"}};
    return pinned;
  };
  const Words client = {network ? network->ServerAddress() : "127.0.0.1",
                        "-t",
                        test,
                        "-s",
                        absl::StrCat(size),
                        "-n",
                        count,
                        "-w",
                        absl::StrCat(std::stoul(count) / 10 + 1)};
  return FieldOf(RunPair(command(kServer, {}), port, command(kClient, client + options)),
                 "Final:", field);
}

double PingPongMicroseconds(const std::string& provider, uint64_t size, const Path& path) {
  const bool ours = provider == "spraynic";
  const double others_gbps = provider.starts_with("udp") ? 2 : 25;
  const Network network(path);
  const double our_gbps = std::min(80.0, ExpectedGbps(path));
  const std::string count = CountFor(2 * size, ours ? 4 : 20, ours ? our_gbps : others_gbps);
  const auto command = [&](int side, const Words& more) {
    const Words words = Words{"fi_pingpong", "-p", provider, "-d", ours ? "spray0" : "lo"} +
                        Words{"-e", "rdm", "-S", absl::StrCat(size), "-I", count} + more;
    return ours ? network.On(side, words) : OnCore(side, words);
  };
  const uint16_t port = testing::FreeTcpPort();
  const std::string output =
      RunPair(command(kServer, {"-B", absl::StrCat(port)}), port,
              command(kClient, {"-P", absl::StrCat(port), network.ServerAddress()}));
  // The line after the heading starts with the size, which is abbreviated.
  const std::string result = output.substr(output.find('\n') + 1);
  return FieldOf(result, result.substr(0, result.find(' ')), 6);
}

double FabricRate(const std::string& provider, const std::string& operation, uint64_t size) {
  const Network network({});
  return std::stod(
      Run({.argv = (provider == "spraynic" ? network.Launcher(kClient) : Words()) +
                   Words{OwnProgram("fabric_access"), provider, operation, absl::StrCat(size)}}));
}

Words MpiLayers(const MpiRoute& route) {
  if (!route.ours()) return {"--mca", "pml", "ob1", "--mca", "btl", "self," + route.layer};
  if (route.layer == "ucx") return {"--mca", "pml", "ucx", "--mca", "btl", "self"};
  return {"--mca", "pml", "cm", "--mca", "mtl", "ofi", "--mca", "btl", "self"};
}

double AllreduceMicroseconds(const MpiRoute& route, int ranks, uint64_t size) {
  const Network network(route.path);
  // Two slots on any machine, so that more ranks than that know to yield while they wait.
  const Words mpirun = Words{"taskset", "-c", "0,1", "mpirun", "--allow-run-as-root"} +
                       Words{"--timeout", "15", "--host", "localhost:2", "--oversubscribe"} +
                       Words{"--bind-to", ranks == 2 ? "hwthread" : "none"} +
                       Words{"--mca", "oob_tcp_if_include", "lo"} +
                       Words{"--mca", "btl_tcp_if_include", "lo"};
  const Words job = {"-n", absl::StrCat(ranks), OwnProgram("allreduce"), absl::StrCat(size)};
  const Words launcher =
      route.ours() ? network.Launcher(kClient) : Words{"env", "UCX_NET_DEVICES=lo"};
  return FieldOf(Run({.argv = launcher + mpirun + MpiLayers(route) + job}), "microseconds", 1);
}

}  // namespace

Measure UcxSpeed(const std::optional<Path>& path, const std::string& test, uint64_t size,
                 Unit unit) {
  const double tcp_microseconds = test == "tag_bw" ? 6 : 20;
  const std::string count =
      path ? CountFor(size, 3 * ExpectedMicroseconds(*path), std::min(60.0, ExpectedGbps(*path)))
           : CountFor(size, tcp_microseconds, 25);
  return {UcxTitle(path, test, size), unit, [=] {
            return SpeedIn(unit, 1 / UcxMicroseconds(path, test, size, count, kUcxMeanField), size);
          }};
}

Measure UcxLatency(const std::optional<Path>& path, const std::string& test, uint64_t size) {
  const std::string count = CountFor(2 * size, path ? 5 : 20, 25);
  return {UcxTitle(path, test, size), kMicroseconds,
          [=] { return UcxMicroseconds(path, test, size, count, kUcxMedianField); }};
}

Measure UcxSleepingLatency(const std::optional<Path>& path) {
  const std::string count = CountFor(16, path ? 10 : 30, 25);
  return {UcxTitle(path, "tag_lat -E sleep", 8), kMicroseconds, [=] {
            return UcxMicroseconds(path, "tag_lat", 8, count, kUcxMedianField, {"-E", "sleep"});
          }};
}

Measure FabricPingPong(const std::string& provider, uint64_t size, const Path& path) {
  const std::string over = provider == "spraynic" ? ", " + Describe(path) : "";
  return {absl::StrCat("`", provider, "`", over, ": fi_pingpong, ", SizeName(size)), kMicroseconds,
          [=] { return PingPongMicroseconds(provider, size, path); }};
}

Measure FabricAccess(const std::string& provider, const std::string& operation, uint64_t size) {
  const Unit unit = size < 4 * kKiB ? kMillionsPerSecond : kGbps;
  return {absl::StrCat("`", provider, "`: ", operation, ", ", SizeName(size)), unit,
          [=] { return SpeedIn(unit, FabricRate(provider, operation, size), size); }};
}

Measure FabricTime(const std::string& provider, const std::string& operation) {
  return {absl::StrCat("`", provider, "`: ", operation), kMicroseconds,
          [=] { return 1 / FabricRate(provider, operation, 8); }};
}

Measure KnownPeers() {
  return {"100,000 known peers, 10 of them active", kMegabytes, [] {
            const testing::TemporaryDirectory directory;
            return std::stod(Run({.argv = {OwnProgram("known_peers")}}));
          }};
}

Measure Allreduce(const MpiRoute& route, int ranks, uint64_t size) {
  const char* its_own = route.layer == "tcp" ? "TCP" : "Open MPI's shared memory";
  const std::string over =
      route.ours() ? Describe(route.path) + " through " + route.layer : its_own;
  return {absl::StrCat(over, ": MPI_Allreduce, ", ranks, " ranks, ", SizeName(size)), kMicroseconds,
          [=] { return AllreduceMicroseconds(route, ranks, size); }};
}

}  // namespace spraynic::bench
