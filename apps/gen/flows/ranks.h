// The processes that run one workload together. Each has a TCP connection to the one that listens.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "absl/status/statusor.h"
#include "apps/gen/channel.h"

namespace spraynic::gen::flows {

// By default a process is alone.
class Ranks {
 public:
  // Each returns once all have come. `fingerprint` stands for all that they must agree on.
  static absl::StatusOr<Ranks> Listen(const std::string& where, uint32_t rank,
                                      std::span<const uint32_t> all, uint64_t fingerprint);
  static absl::StatusOr<Ranks> Join(const std::string& where, uint32_t rank, uint64_t fingerprint);

  // Every rank calls it, and is left with the sums of what they all gave, taken as 64-bit words.
  template <typename Words>
  absl::Status Sum(std::span<Words> values) {
    static_assert(std::has_unique_object_representations_v<Words> &&
                  alignof(Words) == sizeof(uint64_t));
    return SumWords(std::as_writable_bytes(values));
  }
  absl::Status Barrier() { return SumWords({}); }

 private:
  absl::Status SumWords(std::span<std::byte> bytes);

  std::vector<Channel> channels_;
  bool listens_ = false;
};

}  // namespace spraynic::gen::flows
