#include "lib/runtime/option_values.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace spraynic {
namespace {

template <typename Value>
struct Choice {
  const char* name;
  Value value;
};

constexpr uint8_t kMaxDscp = 63;

constexpr auto kTransports = std::to_array<Choice<Transport>>(
    {{"uet", Transport::kUet}, {"mrc", Transport::kMrc}, {"roce", Transport::kRoce}});
constexpr auto kCongestions =
    std::to_array<Choice<uet::Congestion>>({{"nscc", uet::Congestion::kNscc},
                                            {"rccc", uet::Congestion::kRccc},
                                            {"both", uet::Congestion::kBoth}});
constexpr auto kSprayings =
    std::to_array<Choice<uet::Spraying>>({{"oblivious", uet::Spraying::kOblivious},
                                          {"bitmap", uet::Spraying::kBitmap},
                                          {"reps", uet::Spraying::kReps},
                                          {"mixed", uet::Spraying::kMixed}});
constexpr auto kOrderedDeliveries = std::to_array<Choice<uet::Delivery>>(
    {{"rud", uet::Delivery::kRud}, {"rod", uet::Delivery::kRod}});
constexpr auto kIpOnly = std::to_array<Choice<bool>>({{"udp", false}, {"ip", true}});

constexpr auto kEvModes = std::to_array<Choice<EvMode>>({{"udp", EvMode::kUdpPort},
                                                         {"structured", EvMode::kStructured},
                                                         {"srv6", EvMode::kSrv6},
                                                         {"srv6-srh", EvMode::kSrv6Srh}});

constexpr auto kCodePoints =
    std::to_array<Choice<uint8_t DscpPlan::*>>({{"no-trim", &DscpPlan::no_trim},
                                                {"trimmable", &DscpPlan::trimmable},
                                                {"retransmit", &DscpPlan::retransmit},
                                                {"trimmed", &DscpPlan::trimmed},
                                                {"trimmed-last-hop", &DscpPlan::trimmed_last_hop},
                                                {"control", &DscpPlan::control}});

std::string Normalized(absl::string_view text) {
  std::string word = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  std::ranges::replace(word, '_', '-');
  return word;
}

absl::Status IsNot(absl::string_view text, absl::string_view expected) {
  return absl::InvalidArgumentError(absl::StrCat("'", text, "' is not ", expected));
}

template <typename Value, size_t kCount>
absl::StatusOr<Value> Choose(absl::string_view text,
                             const std::array<Choice<Value>, kCount>& choices) {
  std::vector<const char*> names;
  for (const Choice<Value>& choice : choices) {
    if (Normalized(text) == choice.name) return choice.value;
    names.push_back(choice.name);
  }
  return IsNot(text, absl::StrCat("one of ", absl::StrJoin(names, ", ")));
}

}  // namespace

absl::StatusOr<uint64_t> NumberBetween(absl::string_view text, uint64_t least, uint64_t most) {
  const std::string word = Normalized(text);
  uint64_t number = 0;
  const bool parsed =
      word.starts_with("0x") ? absl::SimpleHexAtoi(word, &number) : absl::SimpleAtoi(word, &number);
  if (parsed && number >= least && number <= most) return number;
  return IsNot(text, absl::StrCat("a whole number from ", least, " to ", most));
}

absl::Status ParseSwitch(absl::string_view text, bool& out) {
  const std::string word = Normalized(text);
  if (word == "on" || word == "off") {
    out = word == "on";
  } else if (!absl::SimpleAtob(word, &out)) {
    return IsNot(text, "on or off");
  }
  return absl::OkStatus();
}

absl::Status ParseTransport(absl::string_view text, Transport& out) {
  ASSIGN_OR_RETURN(out, Choose(text, kTransports));
  return absl::OkStatus();
}

absl::Status ParseEvMode(absl::string_view text, std::optional<EvMode>& out) {
  ASSIGN_OR_RETURN(out, Choose(text, kEvModes));
  return absl::OkStatus();
}

absl::Status ParseCongestion(absl::string_view text, uet::Congestion& out) {
  ASSIGN_OR_RETURN(out, Choose(text, kCongestions));
  return absl::OkStatus();
}

absl::Status ParseSpraying(absl::string_view text, std::optional<uet::Spraying>& out) {
  ASSIGN_OR_RETURN(out, Choose(text, kSprayings));
  return absl::OkStatus();
}

absl::Status ParseOrderedDelivery(absl::string_view text, uet::Delivery& out) {
  ASSIGN_OR_RETURN(out, Choose(text, kOrderedDeliveries));
  return absl::OkStatus();
}

absl::Status ParseIpOnly(absl::string_view text, bool& out) {
  ASSIGN_OR_RETURN(out, Choose(text, kIpOnly));
  return absl::OkStatus();
}

absl::Status ParseDscpPlan(absl::string_view text, DscpPlan& out) {
  for (const absl::string_view item : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    const std::vector<absl::string_view> sides = absl::StrSplit(item, '=');
    if (sides.size() != 2) return IsNot(item, "NAME=VALUE");
    ASSIGN_OR_RETURN(const auto code_point, Choose(sides[0], kCodePoints));
    RETURN_IF_ERROR(ParseNumber(sides[1], 0, kMaxDscp, out.*code_point));
  }
  for (const uint8_t whole : {out.no_trim, out.trimmable, out.retransmit, out.control}) {
    if (out.IsTrimmed(whole)) {
      return absl::InvalidArgumentError(absl::StrCat(
          whole, " would mark both trimmed and whole packets; give them different values"));
    }
  }
  return absl::OkStatus();
}

absl::Status ParseCores(absl::string_view text, std::vector<int>& out) {
  for (const absl::string_view item : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    const std::vector<absl::string_view> ends = absl::StrSplit(item, absl::MaxSplits('-', 1));
    ASSIGN_OR_RETURN(const int first, NumberBetween(ends.front(), 0, CPU_SETSIZE - 1));
    ASSIGN_OR_RETURN(const int last, NumberBetween(ends.back(), first, CPU_SETSIZE - 1));
    for (int core = first; core <= last; ++core) {
      if (std::ranges::count(out, core) != 0 || out.size() == kMaxQueues) {
        return IsNot(text, absl::StrCat("a list of at most ", kMaxQueues, " different cores"));
      }
      out.push_back(core);
    }
  }
  return absl::OkStatus();
}

absl::Status ParseVlan(absl::string_view text, std::optional<VlanTag>& out) {
  const std::vector<absl::string_view> fields = absl::StrSplit(text, ',');
  if (fields.size() > 2) return IsNot(text, "ID or ID,PRIORITY");
  VlanTag& tag = out.emplace();
  RETURN_IF_ERROR(ParseNumber(fields[0], 0, VlanTag::kMaxId, tag.id));
  if (fields.size() == 1) return absl::OkStatus();
  return ParseNumber(fields[1], 0, VlanTag::kMaxPriority, tag.priority);
}

absl::Status ParseRetryPolicy(absl::string_view text, std::optional<RetryPolicy>& out) {
  const std::vector<absl::string_view> fields = absl::StrSplit(text, ',');
  if (fields.size() != 3) return IsNot(text, "TIMEOUT,LINEAR,EXPONENTIAL");
  RetryPolicy& policy = out.emplace();
  RETURN_IF_ERROR(ParseNumber(fields[0], 0, RetryPolicy::kMaxTimeout, policy.timeout));
  RETURN_IF_ERROR(ParseNumber(fields[1], 0, RetryPolicy::kMaxLinear, policy.linear_retries));
  return ParseNumber(fields[2], 0, RetryPolicy::kUnlimited, policy.exponential_retries);
}

}  // namespace spraynic
