// Runs of the standalone switch, and of testpmd in its place.
#include <fstream>

#include "absl/strings/str_cat.h"
#include "tests/bench/measures.h"

namespace spraynic::bench {
namespace {

double LoadMpps(const std::string& in, const std::string& out) {
  return std::stod(Run(OnCore(kClient, {OwnProgram("switch_load"), in, out})));
}

double SwitchMpps() {
  const testing::TemporaryDirectory directory;
  const std::string in = directory.path() / "in", out = directory.path() / "out";
  const std::string file = directory.path() / "switch.toml";
  std::ofstream(file) << "sid = [{prefix = 'fcbb:bb00:1::/48', behavior = 'uN'}]\n"
                         "route = [{prefix = 'fcbb:bb00:2::/48', port = 1}]\n";
  const Prompt prompt(OnCore(kServer, {testing::SpraynicPath(), "switch", file, "-i", "--port",
                                       "memif:" + in, "--port", "memif:" + out}));
  prompt.Type("show ports\n");
  prompt.Await("mtu");
  return LoadMpps(in, out);
}

double TestpmdIoMpps() {
  const testing::TemporaryDirectory directory;
  const std::string in = directory.path() / "in", out = directory.path() / "out";
  const std::string memif = ",role=server,socket-abstract=no,socket=";
  const Prompt prompt(
      {.argv = {"stdbuf", "-oL", "dpdk-testpmd", absl::StrCat("--lcores=(0,1)@", kServer),
                "--no-huge", "-m256", "--no-pci", "--no-shconf", "--no-telemetry",
                "--vdev=net_memif0" + memif + in, "--vdev=net_memif1" + memif + out, "--",
                "--interactive", "--auto-start", "--forward-mode=io", "--total-num-mbufs=8192",
                "--disable-link-check"}});
  prompt.Await("RX desc=");
  return LoadMpps(in, out);
}

}  // namespace

Measure SwitchOnMemif() { return {"spraynic switch, uSID frames on memif", kMpps, SwitchMpps}; }
Measure TestpmdOnMemif() { return {"testpmd io", kMpps, TestpmdIoMpps}; }

Measure ForwardingFunction() {
  return {"The forwarding function, one core", kMpps, [] {
            const testing::TemporaryDirectory directory;
            return std::stod(Run({.argv = {OwnProgram("switch_load")}}));
          }};
}

}  // namespace spraynic::bench
