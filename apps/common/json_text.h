// JSON as the commands print and send it.
#pragma once

#include <string>

namespace spraynic {

// On one line unless it has an `indent`. Names and paths need not be UTF-8, and what is not becomes
// U+FFFD.
template <typename Json>
std::string JsonText(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace spraynic
