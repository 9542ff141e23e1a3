// The names that people give to a topology's planes, switches and links.
#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "lib/base/plain_text.h"
#include "lib/base/status.h"
#include "lib/fabric/cabling.h"

namespace spraynic {
namespace {

using TextPair = std::pair<absl::string_view, absl::string_view>;

absl::StatusOr<uint32_t> ParseIndex(absl::string_view text, absl::string_view kind,
                                    uint32_t count) {
  uint32_t index = 0;
  if (absl::SimpleAtoi(text, &index) && index < count) return index;
  return absl::InvalidArgumentError(
      absl::StrCat("there is no ", kind, " '", text, "'; choose from 0 to ", count - 1));
}

absl::StatusOr<LinkEnd> FindLabel(const SwitchKind& kind, absl::string_view text) {
  const auto found = std::ranges::find(kind.labels, PlainWord(text));
  if (found != kind.labels.end()) {
    return LinkEnd{kind.first + static_cast<uint32_t>(found - kind.labels.begin())};
  }
  return absl::InvalidArgumentError(absl::StrCat("the graph has no switch '", text, "'"));
}

std::string LaneSuffix(const ChannelInfo& info) {
  return info.kind.lanes == 1 ? "" : absl::StrCat("/", info.lane);
}

}  // namespace

std::vector<std::string> Cabling::ExampleNames() const {
  std::vector<std::string> names = {PartName(plane_count() - 1)};
  for (const SwitchKind& kind : kinds_) names.push_back(EndName({kind.first + kind.count - 1}));
  names.push_back(PartName(LinkPart(0)));
  if (bundles_.back().kind.tier != 0) names.push_back(PartName(part_count() - 1));
  return names;
}

absl::Status Cabling::BadName(absl::string_view name) const {
  return absl::InvalidArgumentError(
      absl::StrCat("'", name, "' names no part of this fabric; write a name like ",
                   absl::StrJoin(ExampleNames(), ", ")));
}

absl::StatusOr<LinkEnd> Cabling::FindEnd(absl::string_view name) const {
  const auto [word, rest] = TextPair(absl::StrSplit(name, absl::MaxSplits(':', 1)));
  if (PlainWord(word) == "host") {
    ASSIGN_OR_RETURN(const uint32_t host, ParseIndex(rest, "host", host_count()));
    return LinkEnd{host, true};
  }
  const auto kind = std::ranges::find(kinds_, PlainWord(word), &SwitchKind::name);
  if (kind == kinds_.end()) return BadName(name);
  if (kind->axes.empty()) return FindLabel(*kind, rest);
  const std::vector<absl::string_view> numbers = absl::StrSplit(rest, absl::ByAnyChar(":."));
  if (numbers.size() != kind->axes.size()) return BadName(name);
  uint32_t ordinal = 0;
  for (size_t i = 0; i < numbers.size(); ++i) {
    const auto [axis, size] = kind->axes[i];
    ASSIGN_OR_RETURN(const uint32_t number, ParseIndex(numbers[i], axis, size));
    ordinal = ordinal * size + number;
  }
  return LinkEnd{kind->first + ordinal};
}

// Of parallel links, the first.
std::optional<Channel> Cabling::ChannelBetween(LinkEnd from, uint32_t to_switch) const {
  if (from.is_host) {
    for (uint32_t port = 0; port < port_count(); ++port) {
      if (SwitchOf(from.index, port) == to_switch) return Uplink(from.index, port);
    }
    return std::nullopt;
  }
  for (const PortGroup& group : switches_[from.index].groups) {
    const uint32_t port = group.PortFor(switches_[to_switch].usid);
    if (!group.first.to_host && port < group.port_count) return group.ChannelOf(port);
  }
  return std::nullopt;
}

absl::Status Cabling::NotJoined(LinkEnd from, uint32_t to_switch) const {
  std::vector<std::string> instead;
  for (uint32_t port = 0; from.is_host && port < port_count(); ++port) {
    const Channel uplink = Uplink(from.index, port);
    if (switches_[uplink.node].plane != switches_[to_switch].plane) continue;
    instead.push_back(PartName(LinkPart(uplink.link)));
  }
  if (!from.is_host && !switches_[from.index].groups.empty()) {
    instead.push_back(PartName(LinkPart(switches_[from.index].groups.back().first.link)));
  }
  return absl::InvalidArgumentError(
      absl::StrCat("no link joins ", EndName(from), " and ", EndName({to_switch}), "; ",
                   EndName(from), " has, for example, ", absl::StrJoin(instead, " and ")));
}

absl::StatusOr<Channel> Cabling::FindEntrance(absl::string_view ends) const {
  const std::string lowered = PlainWord(ends);
  const auto [pair, lane_text] =
      TextPair(absl::StrSplit(absl::StripPrefix(lowered, "link:"), absl::MaxSplits('/', 1)));
  // A label may have dashes, but the word before a colon has none.
  const size_t dash = pair.rfind('-', pair.rfind(':'));
  if (dash == absl::string_view::npos) return BadName(ends);
  ASSIGN_OR_RETURN(LinkEnd inside, FindEnd(pair.substr(0, dash)));
  ASSIGN_OR_RETURN(LinkEnd outside, FindEnd(pair.substr(dash + 1)));
  if (inside.is_host) std::swap(inside, outside);
  if (inside.is_host) return BadName(ends);
  std::optional<Channel> channel = ChannelBetween(outside, inside.index);
  if (!channel) return NotJoined(outside, inside.index);
  const uint32_t lanes = DescribeChannel(channel->queue()).kind.lanes;
  if (lane_text.empty() && lanes > 1) {
    return absl::InvalidArgumentError(
        absl::StrCat(lanes, " links join ", pair, "; name one by adding /0 to /", lanes - 1));
  }
  if (!lane_text.empty()) {
    ASSIGN_OR_RETURN(const uint32_t lane, ParseIndex(lane_text, "parallel link", lanes));
    channel->link += lane;
  }
  return *channel;
}

absl::StatusOr<Part> Cabling::FindPart(absl::string_view name) const {
  const std::string lowered = PlainWord(name);
  absl::string_view rest = lowered;
  if (absl::ConsumePrefix(&rest, "plane:")) return ParseIndex(rest, "plane", plane_count());
  if (lowered.starts_with("link:")) {
    ASSIGN_OR_RETURN(const Channel channel, FindEntrance(rest));
    return LinkPart(channel.link);
  }
  ASSIGN_OR_RETURN(const LinkEnd end, FindEnd(rest));
  if (end.is_host) return BadName(name);
  return SwitchPart(end.index);
}

std::string Cabling::EndName(LinkEnd end) const {
  if (end.is_host) return absl::StrCat("host:", end.index);
  const SwitchKind& kind =
      *(std::ranges::upper_bound(kinds_, end.index, {}, &SwitchKind::first) - 1);
  uint32_t ordinal = end.index - kind.first;
  if (kind.axes.empty()) return absl::StrCat(kind.name, ":", kind.labels[ordinal]);
  std::vector<uint32_t> numbers(kind.axes.size());
  for (size_t i = numbers.size(); i-- > 0; ordinal /= kind.axes[i].size) {
    numbers[i] = ordinal % kind.axes[i].size;
  }
  return absl::StrCat(kind.name, ":", absl::StrJoin(numbers, "."));
}

std::string Cabling::PartName(Part part) const {
  if (part < SwitchPart(0)) return absl::StrCat("plane:", part);
  if (part < LinkPart(0)) return EndName({part - SwitchPart(0)});
  const ChannelInfo up = DescribeChannel(Channel{.link = part - LinkPart(0)}.queue());
  return absl::StrCat("link:", EndName(up.from), "-", EndName(up.to), LaneSuffix(up));
}

std::string Cabling::ChannelName(uint32_t queue) const {
  const ChannelInfo info = DescribeChannel(queue);
  return absl::StrCat(EndName(info.from), ">", EndName(info.to), LaneSuffix(info));
}

}  // namespace spraynic
