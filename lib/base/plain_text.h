// Text as editors save it and people type it.
#pragma once

#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/string_view.h"

namespace spraynic {

// With no byte-order marks or no-break spaces, and with a line feed for every kind of line end.
inline std::string PlainText(absl::string_view text) {
  return absl::StrReplaceAll(
      text, {{"\xef\xbb\xbf", ""}, {"\xc2\xa0", " "}, {"\r\n", "\n"}, {"\r", "\n"}});
}

// In lower case, with no surrounding spaces.
inline std::string PlainWord(absl::string_view typed) {
  return absl::AsciiStrToLower(absl::StripAsciiWhitespace(typed));
}

}  // namespace spraynic
