// The text of a key file. It is handled only through views, so that no key is left in the heap.
#include <algorithm>
#include <charconv>
#include <span>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "lib/base/status.h"
#include "lib/keys/key_file.h"
#include "lib/wire/uet_tss.h"

namespace spraynic::tss {
namespace {

using Text = absl::string_view;

constexpr char kFormat[] = "spraynic-keys";
constexpr char kVersion[] = "1";
constexpr char kTimeFormat[] = "%Y-%m-%dT%H:%M:%SZ";
constexpr std::array<const char*, 4> kModes = {"direct", "cluster", "server", "client"};

absl::Status Expected(Text what) {
  return absl::InvalidArgumentError(absl::StrCat("expected ", what));
}

template <typename Number>
absl::Status ParseNumber(Text text, uint32_t least, uint32_t most, Number& out) {
  uint32_t value = 0;
  if (!absl::SimpleAtoi(text, &value) || value < least || value > most) {
    return Expected(absl::StrCat("a number from ", least, " to ", most));
  }
  out = value;
  return absl::OkStatus();
}

absl::Status ParseMode(Text text, Mode& out) {
  const auto* found =
      std::ranges::find_if(kModes, [&](Text name) { return absl::EqualsIgnoreCase(text, name); });
  if (found == kModes.end()) return Expected("direct, cluster, server or client");
  out = static_cast<Mode>(found - kModes.begin());
  return absl::OkStatus();
}

absl::Status ParseAddress(Text text, IpAddress& out) {
  constexpr size_t kLongestAddress = 45;  // A key is longer, and so is never copied.
  if (text.size() > kLongestAddress) return Expected("an IP address");
  const absl::StatusOr<IpAddress> address = IpAddress::Parse(text);
  if (!address.ok()) return Expected("an IP address");
  out = *address;
  return absl::OkStatus();
}

absl::Status ParseKey(Text text, std::optional<Key>& out) {
  Key& key = out.emplace();
  if ((text.size() != 2 * kAesKeySize && text.size() != 2 * key.size()) ||
      !std::ranges::all_of(text, absl::ascii_isxdigit)) {
    return Expected("64 hexadecimal digits, or 88 with a nonce mask");
  }
  for (size_t at = 0; at < text.size(); at += 2) {
    std::from_chars(text.data() + at, text.data() + at + 2, key[at / 2], 16);
  }
  return absl::OkStatus();
}

absl::Status ParseTime(Text text, std::optional<std::time_t>& out) {
  Secret<char, 32> upper;
  std::ranges::transform(text.substr(0, upper.size() - 1), upper.begin(), absl::ascii_toupper);
  std::tm parts{};
  const char* end = strptime(upper.data(), kTimeFormat, &parts);
  if (end == nullptr || *end != '\0') return Expected("a time such as 2030-01-31T12:00:00Z");
  out = timegm(&parts);
  return absl::OkStatus();
}

struct Setting {
  const char* name;
  absl::Status (*parse)(Text text, KeyFile& out);
};

constexpr auto kSettings = std::to_array<Setting>({
    {"mode", [](Text text, KeyFile& out) { return ParseMode(text, out.set.domain.mode); }},
    {"domain",
     [](Text text, KeyFile& out) {
       return ParseNumber(text, 1, uet::TssHeader::kMaxDomain, out.set.domain.id);
     }},
    {"rekey-shift",
     [](Text text, KeyFile& out) {
       return ParseNumber(text, Domain::kLeastRekeyShift, Domain::kMostRekeyShift,
                          out.set.domain.rekey_shift);
     }},
    {"address", [](Text text, KeyFile& out) { return ParseAddress(text, out.set.domain.client); }},
    {"key0", [](Text text, KeyFile& out) { return ParseKey(text, out.set.keys[0]); }},
    {"key1", [](Text text, KeyFile& out) { return ParseKey(text, out.set.keys[1]); }},
    {"send", [](Text text, KeyFile& out) { return ParseNumber(text, 0, 1, out.set.sending); }},
    {"switch-at", [](Text text, KeyFile& out) { return ParseTime(text, out.switch_at); }},
    {"retire-at", [](Text text, KeyFile& out) { return ParseTime(text, out.retire_at); }},
});

class Parser {
 public:
  absl::Status Take(std::span<const Text> words) {
    if (seen_.empty()) return TakeFirst(words);
    const auto* setting = std::ranges::find_if(kSettings, [&](const Setting& each) {
      return absl::EqualsIgnoreCase(words[0], each.name);
    });
    if (setting == kSettings.end()) {
      return Expected(
          "mode, domain, rekey-shift, address, key0, key1, send, switch-at or retire-at");
    }
    if (words.size() != 2) return Expected(absl::StrCat("one value after ", setting->name));
    if (!seen_.insert(setting->name).second) {
      return Expected(absl::StrCat("only one ", setting->name, " line"));
    }
    return setting->parse(words[1], file_);
  }

  absl::StatusOr<KeyFile> Finish() const {
    const KeySet& set = file_.set;
    if (seen_.empty()) return Expected("keys; make a file with `spraynic keys create`");
    if (!set.keys[set.sending]) {
      return Expected(absl::StrCat("a key", set.sending, " line, since that is the key to send"));
    }
    if (file_.switch_at && !set.keys[set.sending ^ 1]) return Expected("two keys with switch-at");
    if ((set.domain.mode == Mode::kClient) != seen_.contains("address")) {
      return Expected("an address line in mode client, and in no other");
    }
    return file_;
  }

 private:
  absl::Status TakeFirst(std::span<const Text> words) {
    if (words.size() != 2 || !absl::EqualsIgnoreCase(words[0], kFormat)) {
      return Expected(absl::StrCat("`", kFormat, " ", kVersion,
                                   "` first; make a key file with `spraynic keys create`"));
    }
    seen_.insert(kFormat);
    if (words[1] == kVersion) return absl::OkStatus();
    return Expected(absl::StrCat("version ", kVersion, "; a later one needs a later spraynic"));
  }

  KeyFile file_;
  absl::flat_hash_set<Text> seen_;
};

absl::Status At(Text place, const absl::Status& error) {
  return absl::InvalidArgumentError(absl::StrCat(place, ": ", error.message()));
}

char* FormatKey(int number, const Key& key, char* at) {
  constexpr char kDigits[] = "0123456789abcdef";
  const bool masked = std::any_of(key.begin() + kAesKeySize, key.end(), std::identity());
  at = std::ranges::copy(absl::StrCat("key", number, " "), at).out;
  for (const uint8_t byte : std::span(key.data(), masked ? key.size() : kAesKeySize)) {
    *at++ = kDigits[byte >> 4];
    *at++ = kDigits[byte & 0xf];
  }
  *at++ = '\n';
  return at;
}

}  // namespace

absl::StatusOr<KeyFile> ParseKeyFile(Text text, Text name) {
  Parser parser;
  int number = 0;
  for (const Text line : absl::StrSplit(absl::StripPrefix(text, "\xef\xbb\xbf"), '\n')) {
    ++number;
    const std::vector<Text> words =
        absl::StrSplit(line.substr(0, line.find('#')), absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
    if (words.empty()) continue;
    const absl::Status status = parser.Take(words);
    if (!status.ok()) return At(absl::StrCat(name, ":", number), status);
  }
  absl::StatusOr<KeyFile> file = parser.Finish();
  if (!file.ok()) return At(name, file.status());
  return file;
}

Text FormatKeyFile(const KeyFile& file, KeyText& out) {
  const Domain& domain = file.set.domain;
  std::string head = absl::StrFormat("%s %s\nmode %s\ndomain %d\n", kFormat, kVersion,
                                     NameOf(domain.mode), domain.id);
  if (domain.mode == Mode::kCluster)
    absl::StrAppend(&head, "rekey-shift ", domain.rekey_shift, "\n");
  if (domain.mode == Mode::kClient)
    absl::StrAppend(&head, "address ", domain.client.ToString(), "\n");
  absl::StrAppend(&head, "send ", file.set.sending, "\n");
  if (file.switch_at) absl::StrAppend(&head, "switch-at ", TimeText(*file.switch_at), "\n");
  if (file.retire_at) absl::StrAppend(&head, "retire-at ", TimeText(*file.retire_at), "\n");
  char* end = std::ranges::copy(head, out.data()).out;
  for (const int number : {0, 1}) {
    if (file.set.keys[number]) end = FormatKey(number, *file.set.keys[number], end);
  }
  return {out.data(), static_cast<size_t>(end - out.data())};
}

const char* NameOf(Mode mode) { return kModes[static_cast<size_t>(mode)]; }

std::string TimeText(std::time_t time) {
  std::tm parts{};
  std::array<char, 32> text{};
  return {text.data(),
          std::strftime(text.data(), text.size(), kTimeFormat, gmtime_r(&time, &parts))};
}

}  // namespace spraynic::tss
