// The error for input that is wrong.
#pragma once

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace spraynic {

template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

}  // namespace spraynic
