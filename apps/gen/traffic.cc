#include "apps/gen/traffic.h"

#include <algorithm>
#include <array>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "lib/base/plain_text.h"
#include "lib/workload/quantity.h"

namespace spraynic::gen {
namespace {

using absl::string_view;

constexpr uint64_t kMaxSize = 1 << 30;
constexpr uint64_t kMaxDepth = 4096;
constexpr uint64_t kMaxQps = 1024;
constexpr uint64_t kMaxCount = 1'000'000'000'000'000;
constexpr double kMaxSeconds = 1e9;
constexpr uint64_t kMaxBufferBytes = uint64_t{4} << 30;
// Verification takes fewer slots, down to one for each QP, to stay within this.
constexpr uint64_t kVerifyBufferBytes = 256 << 20;
constexpr uint32_t kUnverifiedCreditWindow = 256;
// In the order of Op.
constexpr std::array kOpNames = {"write", "write_imm", "send", "read", "fetch_add", "cmp_swap"};
constexpr char kOpChoices[] = "write, write_imm, send, read, fetch_add or cmp_swap";

absl::Status Expected(string_view what) {
  return absl::InvalidArgumentError(absl::StrCat("expected ", what));
}

bool ConsumeAnySuffix(string_view& text, std::initializer_list<string_view> suffixes) {
  return std::ranges::any_of(
      suffixes, [&](string_view suffix) { return absl::ConsumeSuffix(&text, suffix); });
}

template <typename T>
absl::Status ParseWhole(string_view text, double kilo, uint64_t least, uint64_t most, T& field) {
  const std::optional<uint64_t> value = workload::ParseWhole(text, kilo);
  if (!value || *value < least || *value > most) {
    return Expected(absl::StrCat("a whole number from ", least, " to ", most));
  }
  field = static_cast<T>(*value);
  return absl::OkStatus();
}

absl::Status ParseSize(string_view text, Traffic& traffic) {
  const std::optional<uint64_t> size = workload::ParseSize(text, /*kb=*/1024);
  if (!size || *size > kMaxSize) {
    return Expected("a whole number of bytes from 0 to 1G, such as 4096 or 64K");
  }
  traffic.size = *size;
  return absl::OkStatus();
}

absl::Status ParseRate(string_view text, Traffic& traffic) {
  const bool bits = ConsumeAnySuffix(text, {"bps", "b/s", "bit/s", "bit"});
  if (!bits) ConsumeAnySuffix(text, {"msg/s", "/s"});
  const std::optional<double> rate = text == "none" ? 0 : workload::ParseScaled(text, 1000);
  if (!rate) return Expected("messages per second such as 50k, a bit rate such as 10Gbps, or none");
  traffic.rate = *rate;
  traffic.rate_in_bits = bits && *rate > 0;
  return absl::OkStatus();
}

absl::Status ParseOp(string_view text, Traffic& traffic) {
  const auto* name = std::ranges::find(kOpNames, text);
  if (name == kOpNames.end()) return Expected(kOpChoices);
  traffic.op = static_cast<Op>(name - kOpNames.begin());
  return absl::OkStatus();
}

absl::Status ParseVerify(string_view text, Traffic& traffic) {
  traffic.verify = text == "on";
  if (text == "on" || text == "off" || absl::SimpleAtob(text, &traffic.verify)) {
    return absl::OkStatus();
  }
  return Expected("on or off");
}

absl::Status ParseCount(string_view text, Traffic& traffic) {
  if (text != "none") return ParseWhole(text, 1000, 1, kMaxCount, traffic.count);
  traffic.count = 0;
  return absl::OkStatus();
}

absl::Status ParseSeconds(string_view text, Traffic& traffic) {
  traffic.seconds = 0;
  if (text == "none" || (absl::SimpleAtod(text, &traffic.seconds) && traffic.seconds > 0 &&
                         traffic.seconds <= kMaxSeconds)) {
    return absl::OkStatus();
  }
  return Expected("a time above 0 and up to 1e9, such as 2.5, or none");
}

std::string FormatLimit(double limit, string_view unit = "") {
  return limit > 0 ? absl::StrFormat("%.15g%s", limit, unit) : "none";
}

}  // namespace

const char* NameOf(Op op) { return kOpNames.at(static_cast<size_t>(op)); }

uint32_t Traffic::InFlightLimit() const {
  if (verify) return Slots();
  return op == Op::kWriteImm ? std::min(depth, kMaxImmediatesInFlight) : depth;
}

uint32_t Traffic::Slots() const {
  if (!verify) return 1;
  const uint64_t affordable =
      kVerifyBufferBytes / std::max<uint64_t>(uint64_t{MessageSize()} * qps, 1);
  return std::clamp<uint64_t>(affordable, 1, std::min(depth, kMaxImmediatesInFlight));
}

uint32_t Traffic::CreditWindow() const {
  if (!UsesReceives()) return 0;
  return verify ? Slots() : kUnverifiedCreditWindow;
}

absl::Status Traffic::Check() const {
  if (rate_in_bits && MessageSize() == 0) {
    return absl::InvalidArgumentError(
        "messages of size 0 have no bit rate; give the rate in messages per second");
  }
  if (uint64_t{MessageSize()} * qps > kMaxBufferBytes) {
    return absl::InvalidArgumentError("size times qps is more than 4G of buffers; lower one");
  }
  return absl::OkStatus();
}

std::span<const Setting> Settings() {
  static const std::vector<Setting> settings = {
      {"size",
       "Bytes in a message, 0 to 1G; K, M and G are powers of 1024",
       {},
       ParseSize,
       [](const Traffic& t) { return absl::StrCat(t.size); }},
      {"depth",
       "Requests in flight on each QP",
       {},
       [](string_view text, Traffic& t) { return ParseWhole(text, 1024, 1, kMaxDepth, t.depth); },
       [](const Traffic& t) { return absl::StrCat(t.depth); }},
      {"qps",
       "Number of QPs",
       {},
       [](string_view text, Traffic& t) { return ParseWhole(text, 1024, 1, kMaxQps, t.qps); },
       [](const Traffic& t) { return absl::StrCat(t.qps); }},
      {"rate",
       "Limit over all QPs: messages per second (50k) or payload bits (10Gbps)",
       {"none"},
       ParseRate,
       [](const Traffic& t) { return FormatLimit(t.rate, t.rate_in_bits ? "bps" : ""); }},
      {"op",
       kOpChoices,
       {kOpNames.begin(), kOpNames.end()},
       ParseOp,
       [](const Traffic& t) { return std::string(NameOf(t.op)); }},
      {"verify",
       "Check every byte where it lands; write becomes write_imm",
       {"on", "off"},
       ParseVerify,
       [](const Traffic& t) { return std::string(t.verify ? "on" : "off"); }},
      {"count",
       "Stop after this many messages over all QPs",
       {"none"},
       ParseCount,
       [](const Traffic& t) { return FormatLimit(static_cast<double>(t.count)); }},
      {"seconds",
       "Stop after this long",
       {"none"},
       ParseSeconds,
       [](const Traffic& t) { return FormatLimit(t.seconds); }},
  };
  return settings;
}

absl::Status Set(Traffic& traffic, string_view name, string_view value) {
  const auto setting = std::ranges::find(Settings(), PlainWord(name), &Setting::name);
  if (setting == Settings().end()) {
    std::string message = absl::StrCat("there is no setting '", name, "'; choose from");
    for (const Setting& known : Settings()) absl::StrAppend(&message, " ", known.name);
    return absl::InvalidArgumentError(message);
  }
  Traffic changed = traffic;
  if (const absl::Status status = setting->parse(PlainWord(value), changed); !status.ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat("bad ", setting->name, " '", value, "': ", status.message()));
  }
  traffic = changed;
  return absl::OkStatus();
}

}  // namespace spraynic::gen
