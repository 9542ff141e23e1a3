// Key files. docs/encryption.md gives the format. No error repeats anything that a file holds.
#pragma once

#include <ctime>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "lib/tss/keys.h"

namespace spraynic::tss {

struct KeyFile {
  // With one new random key.
  static absl::StatusOr<KeyFile> Create(const Domain& domain);

  // Refuses a file that other users have any access to.
  static absl::StatusOr<KeyFile> Read(const std::string& path);
  // Readers see either the former file or the whole of this one.
  absl::Status Write(const std::string& path, bool replace) const;

  KeySet InForce(std::time_t now) const;

  // Adds a random key, to be sent with after `seconds`. The present one is accepted for as long
  // again, so holders that get the file within that time, and whose clocks agree as well, lose
  // nothing.
  absl::Status Rotate(std::time_t now, uint32_t seconds);

  KeySet set;
  std::optional<std::time_t> switch_at;  // Until then, the other key is the one to send with.
  std::optional<std::time_t> retire_at;  // From then on, the other key is refused.
};

using KeyText = Secret<char, 4096>;

// `name` is for errors, which also give the line.
absl::StatusOr<KeyFile> ParseKeyFile(absl::string_view text, absl::string_view name);
// Returns the part of `out` that it filled.
absl::string_view FormatKeyFile(const KeyFile& file, KeyText& out);

const char* NameOf(Mode mode);
// Such as 2030-01-31T12:00:00Z.
std::string TimeText(std::time_t time);

}  // namespace spraynic::tss
