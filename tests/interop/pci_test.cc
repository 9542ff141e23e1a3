// Our NIC in the guest, on emulated PCI NICs, through vfio-pci and DPDK's own driver for each.
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "tests/interop/guest.h"

namespace spraynic::testing {
namespace {

struct Card {
  const char* name;
  const char* sends;  // A transport.
  const char* receives;
};

void PrintTo(const Card& card, std::ostream* stream) { *stream << card.name; }

class Pci : public GuestTest, public ::testing::WithParamInterface<Card> {
 protected:
  GeneratorEnd InGuest(const char* transport) const {
    return {guest(), absl::Substitute("--transport $0 --port $1 --address 10.2.0.1/24", transport,
                                      address_)};
  }
  static GeneratorEnd Outside(const char* transport) {
    return {outside(), absl::Substitute("--transport $0 --port af_packet:$1 --address 10.2.0.2/24",
                                        transport, GetParam().name)};
  }

  const std::string address_ = Guest::PciAddress(GetParam().name);
};

TEST_P(Pci, CarriesDataBothWays) {
  guest().Shell(absl::Substitute(R"(
    cd /sys/bus/pci/devices/$0
    echo vfio-pci >driver_override
    [ ! -e driver ] || echo $0 >driver/unbind
    echo $0 >/sys/bus/pci/drivers_probe)",
                                 address_));
  // Several times round every descriptor ring.
  const std::string traffic = "--size 65001 --count 200 --depth 8";
  const Card& card = GetParam();
  Transfer(InGuest(card.sends), Outside(card.sends), Guest::kOutsideAddress, traffic)
      .ExpectIntact();
  Transfer(Outside(card.receives), InGuest(card.receives), Guest::kAddress, traffic).ExpectIntact();
}

INSTANTIATE_TEST_SUITE_P(, Pci,
                         ::testing::Values(Card{"e1000e", "roce", "mrc"},
                                           Card{"virtio", "uet", "uet"},
                                           Card{"vmxnet3", "mrc", "roce"}),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace spraynic::testing
