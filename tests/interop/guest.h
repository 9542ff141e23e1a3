// Debian's kernel under QEMU, running this machine's programs. It needs no KVM.
#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <string>

#include "tests/interop/place.h"

namespace spraynic::testing {

// Each of its NICs is wired to a tap device in `outside()`, and it has no other network. The
// kernel's NICs are named as their taps are: `control`, which carries commands and the programs'
// TCP set-up, `roce`, `left`, `right`, `west` and `east`. The rest are named after the models that
// they emulate.
class Guest : public Place {
 public:
  // On `control`.
  static constexpr const char* kAddress = "192.0.2.2";
  static constexpr const char* kOutsideAddress = "192.0.2.1";

  // `directory` holds what guest/prepare made.
  explicit Guest(const std::string& directory);

  // Its standard error comes with its standard output. It has no input, and none of the variables.
  Command Inside(Command command) const override;

  const Site& outside() const { return outside_; }
  static std::string PciAddress(const std::string& nic);
  std::string console() const { return qemu_->out() + qemu_->err(); }

 private:
  Site outside_;
  std::unique_ptr<Process> qemu_;
};

// All such tests share one guest, which the first of them boots.
class GuestTest : public ::testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  static const Guest& guest() { return *guest_; }
  static const Site& outside() { return guest_->outside(); }

  const TemporaryDirectory directory_;

 private:
  static inline std::unique_ptr<Guest> guest_;
};

}  // namespace spraynic::testing
