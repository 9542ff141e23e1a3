// Text files as editors save them.
#pragma once

#include <string>

#include "absl/strings/str_replace.h"
#include "absl/strings/string_view.h"

namespace spraynic {

// With no byte-order marks or no-break spaces, and with a line feed for every kind of line end.
inline std::string PlainText(absl::string_view text) {
  return absl::StrReplaceAll(
      text, {{"\xef\xbb\xbf", ""}, {"\xc2\xa0", " "}, {"\r\n", "\n"}, {"\r", "\n"}});
}

}  // namespace spraynic
