// All the memory that a program gives to a NIC, with a record of what it has granted.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "tests/fuzz/target.h"

namespace spraynic::testing {

// Bytes are secret until they are published, and must not change unless they are granted.
class Arena {
 public:
  struct Range {
    bool operator==(const Range&) const = default;
    uint32_t end() const { return start + size; }

    uint32_t start = 0;
    uint32_t size = 0;
  };

  static constexpr uint32_t kSize = 64 << 10;

  static bool HoldsSecret(Bytes frame) { return !std::ranges::search(frame, kSecret).empty(); }

  uint8_t* at(uint32_t offset) { return bytes_.data() + offset; }

  // With guard bytes on each side. Nothing if it is full.
  std::optional<Range> Take(uint32_t size) {
    if (size + kGuard > kSize - free_) return std::nullopt;
    const Range range{free_, size};
    free_ += std::min((size + 2 * kGuard - 1) / kGuard * kGuard, kSize - free_);
    return range;
  }

  // A write goes unseen if it brings the bytes that were there, so no two ranges share a `fill`.
  void Publish(Range range, uint8_t fill) { Overwrite(range, Data(range.size, fill)); }
  void Conceal(Range range) { Overwrite(range, Bytes(Secrets()).subspan(range.start, range.size)); }

  void Grant(Range range) {
    ExpectUnchanged(range);
    granted_.push_back(range);
  }
  void Revoke(Range range) {
    if (std::erase(granted_, range) == 0) return;
    std::copy_n(at(range.start), range.size, expected_.begin() + range.start);
  }

  void RevokeAllAndCheck() {
    while (!granted_.empty()) Revoke(granted_.back());
    ExpectUnchanged({0, kSize});
  }

 private:
  static constexpr uint32_t kGuard = 32;
  static constexpr std::array<uint8_t, 8> kSecret = {0xd6, 0x3a, 0x9e, 0x47,
                                                     0xb1, 0x6c, 0xe8, 0x25};

  static const Data& Secrets() {
    static const Data secrets = [] {
      Data all;
      while (all.size() < kSize) all.insert(all.end(), kSecret.begin(), kSecret.end());
      return all;
    }();
    return secrets;
  }

  void Overwrite(Range range, Bytes with) {
    ExpectUnchanged(range);
    for (Data* each : {&bytes_, &expected_}) {
      std::copy_n(with.data(), with.size(), each->data() + range.start);
    }
  }

  void ExpectUnchanged(Range range) {
    const uint8_t* expected = expected_.data() + range.start;
    uint8_t* const start = at(range.start);
    EXPECT_TRUE(std::equal(start, start + range.size, expected))
        << "byte " << std::mismatch(start, start + range.size, expected).first - at(0)
        << " changed while it was not granted";
  }

  Data bytes_ = Secrets();
  Data expected_ = Secrets();
  std::vector<Range> granted_;
  uint32_t free_ = kGuard;
};

}  // namespace spraynic::testing
