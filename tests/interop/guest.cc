#include "tests/interop/guest.h"

#include <algorithm>
#include <array>
#include <iostream>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/substitute.h"

namespace spraynic::testing {
namespace {

constexpr const char* kDirectory = SPRAYNIC_INTEROP_BUILD "/guest";
constexpr const char* kControlPort = "7000";
constexpr int kCannotBeHad = 77;
constexpr int kFirstNicSlot = 2;

struct Nic {
  const char* name;
  const char* model;
};

constexpr auto kNics = std::to_array<Nic>({
    {"control", "virtio-net-pci"},
    {"roce", "virtio-net-pci"},
    {"left", "virtio-net-pci"},
    {"right", "virtio-net-pci"},
    {"west", "virtio-net-pci"},
    {"east", "virtio-net-pci"},
    {"e1000e", "e1000e"},
    {"virtio", "virtio-net-pci,disable-legacy=on,iommu_platform=on"},
    {"vmxnet3", "vmxnet3"},
});

// Westmere has what DPDK and ISA-L need, and no AVX, which is slow to emulate. The IOMMU is for
// vfio-pci. Unless a second CPU could be added, QEMU emulates a locked instruction with no barrier,
// and a virtio queue can then miss its notification and stall for good.
Command Qemu(const std::string& directory) {
  std::string options =
      "-accel tcg -machine q35 -cpu Westmere -smp 1,maxcpus=2 -m 1024 -device intel-iommu "
      "-nodefaults -no-reboot -display none -serial stdio "
      "-fsdev local,id=host,path=/,security_model=none,readonly=on,multidevs=remap "
      "-device virtio-9p-pci,fsdev=host,mount_tag=host,addr=1";
  for (int slot = kFirstNicSlot; const Nic& nic : kNics) {
    absl::SubstituteAndAppend(&options,
                              " -netdev tap,id=$0,ifname=$0,script=no,downscript=no"
                              " -device $1,netdev=$0,addr=$2,romfile=",
                              nic.name, nic.model, absl::Hex(slot++));
  }
  return Words({"qemu-system-x86_64", "-kernel", directory + "/vmlinuz", "-initrd",
                directory + "/initrd", "-append",
                absl::StrCat("console=ttyS0 quiet panic=-1 no_timer_check mitigations=off "
                             "intel_iommu=on iommu=pt hugepages=128 control_address=",
                             Guest::kAddress, "/24 control_port=", kControlPort)},
               options);
}

std::optional<std::string> Prepare() {
  if (auto reason = UnlessNamespaceRuns("ip tuntap add trial mode tap")) return reason;
  const ProcessResult result =
      Finish({.argv = {InteropFile("guest/prepare"), kDirectory}}, 5 * kPatience);
  if (result.exit_code == kCannotBeHad) return "there is no guest: " + result.err;
  if (result.exit_code != 0) throw std::runtime_error("guest/prepare: " + result.err);
  return std::nullopt;
}

}  // namespace

Guest::Guest(const std::string& directory) {
  for (const Nic& nic : kNics) {
    outside_.Shell(absl::Substitute("ip tuntap add $0 mode tap; ip link set dev $0 mtu $1 up",
                                    nic.name, kLinkMtu));
  }
  outside_.Shell(absl::StrCat("ip address add ", kOutsideAddress, "/24 dev control"));
  qemu_ = Start(outside_.Inside(Qemu(directory)));
  const auto answers = [&] { return Finish(Inside({.argv = {"true"}})).exit_code == 0; };
  if (!Eventually([&] { return !qemu_->Running() || answers(); }, kGuestPatience) || !answers()) {
    throw std::runtime_error("the guest did not boot: " + console());
  }
  for (const char* nic : {"roce", "left", "right", "west", "east"}) {
    Shell(absl::Substitute("ip link set $$(ls /sys/bus/pci/devices/$0/*/net) name $1 mtu $2",
                           PciAddress(nic), nic, kLinkMtu));
  }
}

Command Guest::Inside(Command command) const {
  command.argv.insert(command.argv.begin(), {InteropFile("guest/run"), kAddress, kControlPort});
  return outside_.Inside(std::move(command));
}

std::string Guest::PciAddress(const std::string& nic) {
  const auto* found = std::ranges::find(kNics, nic, &Nic::name);
  return absl::StrFormat("0000:00:%02x.0", kFirstNicSlot + (found - kNics.begin()));
}

void GuestTest::SetUp() {
  static const std::optional<std::string> unavailable = Prepare();
  if (unavailable) GTEST_SKIP() << *unavailable;
  static bool tried = false;
  if (!std::exchange(tried, true)) guest_ = std::make_unique<Guest>(kDirectory);
  ASSERT_NE(guest_, nullptr) << "the guest did not boot";
}

void GuestTest::TearDown() {
  if (HasFailure() && guest_ != nullptr) std::cout << "The guest's console:\n" << guest_->console();
}

}  // namespace spraynic::testing
