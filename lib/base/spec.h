// `kind:key=value,...`, the form in which users name a topology or a traffic pattern.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace spraynic {

// Surrounding spaces make no difference. In a kind or a key, nor do letter case and `_` for `-`.
class Spec {
 public:
  // Refuses a key that is given twice or has no value.
  static absl::StatusOr<Spec> Parse(absl::string_view text);
  // What Parse would take for the kind, so that a caller can tell a SPEC from a path first.
  static std::string KindOf(absl::string_view text);

  const std::string& kind() const { return kind_; }

  // Refuses any other key, and lists these.
  absl::Status CheckKeys(std::span<const absl::string_view> known) const;

  // The value as it was typed.
  std::optional<absl::string_view> Find(absl::string_view key) const;

  // With no `fallback`, the key must be given. A fallback is not held to the limits.
  absl::StatusOr<uint64_t> Whole(absl::string_view key, uint64_t least, uint64_t most,
                                 std::optional<uint64_t> fallback = std::nullopt) const;
  // The value's place among `words`, or 0 if the key is not given.
  absl::StatusOr<size_t> Choice(absl::string_view key,
                                std::span<const absl::string_view> words) const;

  // Says that the key is missing, or that its value must be `expected` and is not.
  absl::Status Refuse(absl::string_view key, absl::string_view expected) const;

 private:
  std::string kind_;
  std::vector<std::pair<std::string, std::string>> values_;
};

}  // namespace spraynic
