#include "lib/base/spec.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace spraynic {
namespace {

using absl::string_view;

std::string AsName(string_view typed) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(absl::StripAsciiWhitespace(typed)),
                             {{"_", "-"}});
}

std::pair<string_view, string_view> SplitOnce(string_view text, char separator) {
  return absl::StrSplit(text, absl::MaxSplits(separator, 1));
}

}  // namespace

std::string Spec::KindOf(string_view text) { return AsName(SplitOnce(text, ':').first); }

absl::StatusOr<Spec> Spec::Parse(string_view text) {
  Spec spec;
  spec.kind_ = KindOf(text);
  const string_view options = SplitOnce(text, ':').second;
  for (const string_view option : absl::StrSplit(options, ',', absl::SkipWhitespace())) {
    const auto [typed_key, typed_value] = SplitOnce(option, '=');
    const std::string key = AsName(typed_key);
    const string_view value = absl::StripAsciiWhitespace(typed_value);
    if (key.empty() || value.empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat(spec.kind_, " takes key=value between commas, not '", option, "'"));
    }
    if (spec.Find(key)) return absl::InvalidArgumentError(absl::StrCat(key, " is given twice"));
    spec.values_.emplace_back(key, std::string(value));
  }
  return spec;
}

absl::Status Spec::CheckKeys(std::span<const string_view> known) const {
  for (const auto& [key, value] : values_) {
    if (std::ranges::find(known, key) == known.end()) {
      return absl::InvalidArgumentError(
          absl::StrCat(kind_, " has no key '", key, "'; it has ", absl::StrJoin(known, ", ")));
    }
  }
  return absl::OkStatus();
}

std::optional<string_view> Spec::Find(string_view key) const {
  for (const auto& [name, value] : values_) {
    if (name == key) return value;
  }
  return std::nullopt;
}

absl::StatusOr<uint64_t> Spec::Whole(string_view key, uint64_t least, uint64_t most,
                                     std::optional<uint64_t> fallback) const {
  const std::optional<string_view> text = Find(key);
  if (!text && fallback) return *fallback;
  uint64_t value = 0;
  if (text && absl::SimpleAtoi(*text, &value) && value >= least && value <= most) return value;
  return Refuse(key, absl::StrCat("a whole number from ", least, " to ", most));
}

absl::StatusOr<size_t> Spec::Choice(string_view key, std::span<const string_view> words) const {
  const auto word = std::ranges::find(words, AsName(Find(key).value_or(words.front())));
  if (word != words.end()) return word - words.begin();
  return Refuse(
      key, absl::StrCat(absl::StrJoin(words.first(words.size() - 1), ", "), " or ", words.back()));
}

absl::Status Spec::Refuse(string_view key, string_view expected) const {
  const std::optional<string_view> text = Find(key);
  return absl::InvalidArgumentError(
      text ? absl::StrCat(key, " must be ", expected, ", not '", *text, "'")
           : absl::StrCat(kind_, " needs ", key, "=, which is ", expected));
}

}  // namespace spraynic
