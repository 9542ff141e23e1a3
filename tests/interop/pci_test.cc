// Our NIC and switch in the guest, on emulated PCI NICs, through vfio-pci and DPDK's own drivers.
#include "absl/strings/substitute.h"
#include "tests/interop/guest.h"

namespace spraynic::testing {
namespace {

// Several times round every descriptor ring, in full frames and in padded ones.
constexpr const char* kTraffic = "--size 65001 --count 200 --depth 8";

// DPDK loads each of its hundred and more drivers as it starts, which is slow to emulate.
constexpr const char* kHideOtherDrivers = R"(
  drivers=$(echo /usr/lib/*/dpdk/pmds-*)
  [ -d "$drivers" ] || exit 0
  mkdir -m 755 /run/drivers
  cd "$drivers"
  cp -a librte_bus_pci.* librte_bus_vdev.* librte_mempool_ring.* librte_net_memif.* \
    librte_net_e1000.* librte_net_virtio.* librte_net_vmxnet3.* /run/drivers
  mount --bind /run/drivers "$drivers")";

class Pci : public GuestTest {
 protected:
  void SetUp() override {
    GuestTest::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    static const std::string once = guest().Shell(kHideOtherDrivers);
  }

  // Gives the card to vfio-pci, and returns its address.
  static std::string Bind(const std::string& card) {
    std::string address = Guest::PciAddress(card);
    guest().Shell(absl::Substitute(R"(
      cd /sys/bus/pci/devices/$0
      echo vfio-pci >driver_override
      [ ! -e driver ] || echo $0 >driver/unbind
      echo $0 >/sys/bus/pci/drivers_probe)",
                                   address));
    return address;
  }

  static GeneratorEnd Nic(const Place& place, const std::string& port, int host,
                          const std::string& transport) {
    return {place, absl::Substitute("--port $0 --address 10.200.0.$1/24 --transport $2", port,
                                    host + 1, transport)};
  }

  // The NIC in the guest sends with one transport, and then receives with another.
  static void ExpectToCarry(const std::string& card, const std::string& sent,
                            const std::string& received) {
    const std::string pci = Bind(card), tap = "af_packet:" + card;
    Transfer(Nic(guest(), pci, 0, sent), Nic(outside(), tap, 1, sent), Guest::kOutsideAddress,
             kTraffic)
        .ExpectIntact();
    Transfer(Nic(outside(), tap, 1, received), Nic(guest(), pci, 0, received), Guest::kAddress,
             kTraffic)
        .ExpectIntact();
  }
};

TEST_F(Pci, OurNicRunsOnE1000e) { ExpectToCarry("e1000e", "roce", "mrc"); }
TEST_F(Pci, OurNicRunsOnVirtio) { ExpectToCarry("virtio", "mrc", "uet"); }
TEST_F(Pci, OurNicRunsOnVmxnet3) { ExpectToCarry("vmxnet3", "uet", "roce"); }

TEST_F(Pci, OurSwitchForwardsBetweenTwoCards) {
  const std::unique_ptr<Process> forwarder =
      StartSwitch(guest(), {"--port", Bind("e1000e"), "--port", Bind("virtio")});
  Transfer(Nic(outside(), "af_packet:e1000e", 0, "uet"),
           Nic(outside(), "af_packet:virtio", 1, "uet"), "127.0.0.1", kTraffic)
      .ExpectIntact();
}

}  // namespace
}  // namespace spraynic::testing
