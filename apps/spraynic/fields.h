// The named fields of a frame, and how values are written in them.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>

#include "absl/strings/str_format.h"

namespace spraynic {

using Fields = nlohmann::ordered_json;

// A value that the specification reserves has no name, and is shown as a number.
template <typename Enum>
std::string NameOr(const char* name, Enum value) {
  return name != nullptr ? name : absl::StrFormat("0x%02x", static_cast<unsigned>(value));
}

// Many JSON readers would round a 64-bit number.
inline std::string Hex64(uint64_t value) { return absl::StrFormat("0x%016x", value); }

}  // namespace spraynic
