#include "apps/ctl/text.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "lib/base/plain_text.h"
#include "lib/control/ev_values.h"
#include "lib/runtime/option_values.h"

namespace spraynic::ctl {
namespace {

using Text = absl::string_view;
using Nscc = mrc_ctl_cc_nscc_cfg;

constexpr size_t kAddressSize = sizeof(IpAddress);

constexpr auto kNsccParameters = std::to_array<NsccParameter>({
    {"disable_qa", &Nscc::disable_qa},
    {"adjust_bytes_threshold", &Nscc::adjust_bytes_threshold},
    {"adjust_period_threshold", &Nscc::adjust_period_threshold},
    {"base_rtt", &Nscc::base_rtt},
    {"eta", &Nscc::eta},
    {"fi", &Nscc::fi},
    {"fi_scale", &Nscc::fi_scale},
    {"gamma", &Nscc::gamma},
    {"max_md_jump", &Nscc::max_md_jump},
    {"max_cwnd", &Nscc::max_cwnd},
    {"qa_gate", &Nscc::qa_gate},
    {"qa_threshold", &Nscc::qa_threshold},
    {"target_delay", &Nscc::target_delay},
});

struct FieldPart {
  const char* name;
  uint32_t mrc_ctl_ev_field::* member;
};
constexpr auto kFieldParts = std::to_array<FieldPart>({{"init", &mrc_ctl_ev_field::init_val},
                                                       {"mask", &mrc_ctl_ev_field::mask},
                                                       {"min", &mrc_ctl_ev_field::min_val},
                                                       {"max", &mrc_ctl_ev_field::max_val}});

template <typename Item>
absl::StatusOr<Item> Find(std::span<const Item> items, Text text) {
  std::string word = PlainWord(text);
  std::ranges::replace(word, '-', '_');
  std::vector<const char*> names;
  for (const Item& item : items) {
    if (word == item.name) return item;
    names.push_back(item.name);
  }
  return absl::InvalidArgumentError(
      absl::StrCat("'", text, "' is not one of ", absl::StrJoin(names, ", ")));
}

std::pair<Text, Text> SplitAt(Text text, char separator) {
  return absl::StrSplit(text, absl::MaxSplits(separator, 1));
}

absl::Status ParseInto(Text text, float& out) {
  if (absl::SimpleAtof(text, &out)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("'", text, "' is not a number"));
}

template <typename Whole>
absl::Status ParseInto(Text text, Whole& out) {
  return ParseNumber(text, 0, std::numeric_limits<Whole>::max(), out);
}

absl::Status ParseAddress(Text text, uint8_t* out) {
  ASSIGN_OR_RETURN(const IpAddress address, IpAddress::Parse(absl::StripAsciiWhitespace(text)));
  StoreRaw(out, address);
  return absl::OkStatus();
}

}  // namespace

const char* NameOf(std::span<const Named> names, int value) {
  const auto found = std::ranges::find(names, value, &Named::value);
  return found == names.end() ? "unknown" : found->name;
}

absl::StatusOr<int> ValueOf(std::span<const Named> names, Text text) {
  ASSIGN_OR_RETURN(const Named found, Find(names, text));
  return found.value;
}

absl::StatusOr<mrc_ctl_ev> ParseEv(Text text, mrc_ctl_ev_fmt_mode mode) {
  const auto [port, value] = SplitAt(text, '/');
  mrc_ctl_ev ev{};
  if (value.empty() || !ParseNumber(port, 1, kMaxPorts, ev.port).ok()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "'", text, "' is not an EV; write PORT/VALUE, with a port from 1 to ", kMaxPorts));
  }
  if (mode != MRC_CTL_EV_FMT_MODE_SRV6) {
    ASSIGN_OR_RETURN(const uint64_t number, NumberBetween(value, 0, UINT32_MAX));
    return control::EvFromNumber(number, ev.port);
  }
  const auto [address, segment] = SplitAt(value, '+');
  RETURN_IF_ERROR(ParseAddress(address, ev.val));
  if (!segment.empty()) RETURN_IF_ERROR(ParseAddress(segment, ev.val + kAddressSize));
  return ev;
}

std::string EvText(const mrc_ctl_ev& ev, mrc_ctl_ev_fmt_mode mode) {
  if (mode != MRC_CTL_EV_FMT_MODE_SRV6) {
    return absl::StrFormat("%d/0x%04x", ev.port, control::NumberIn(ev));
  }
  const IpAddress segment = IpAddress::FromV6(ev.val + kAddressSize);
  return absl::StrCat(ev.port, "/", IpAddress::FromV6(ev.val).ToString(),
                      segment == IpAddress() ? "" : "+" + segment.ToString());
}

absl::StatusOr<mrc_ctl_ev_field> ParseField(Text text) {
  const auto [width, rest] = SplitAt(text, ',');
  mrc_ctl_ev_field field{};
  RETURN_IF_ERROR(ParseNumber(width, 1, 32, field.width));
  for (const Text setting : absl::StrSplit(rest, ',', absl::SkipWhitespace())) {
    const auto [name, value] = SplitAt(setting, '=');
    ASSIGN_OR_RETURN(const FieldPart part, Find<FieldPart>(kFieldParts, name));
    RETURN_IF_ERROR(ParseInto(value, field.*part.member));
  }
  return field;
}

std::span<const NsccParameter> NsccParameters() { return kNsccParameters; }

absl::Status ParseNsccSetting(Text text, Nscc& nscc) {
  const std::pair<Text, Text> setting = SplitAt(text, '=');
  ASSIGN_OR_RETURN(const NsccParameter parameter, Find(NsccParameters(), setting.first));
  return std::visit([&](auto member) { return ParseInto(setting.second, nscc.*member); },
                    parameter.member);
}

}  // namespace spraynic::ctl
