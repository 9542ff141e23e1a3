// The names that people give to a topology's planes, switches and links.
#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "lib/base/status.h"
#include "lib/fabric/topology.h"

namespace spraynic {
namespace {

absl::Status BadName(absl::string_view name) {
  return absl::InvalidArgumentError(
      absl::StrCat("'", name, "' names no part of a fabric; write plane:2, leaf:2.3, spine:2.7, ",
                   "link:leaf:2.3-spine:2.7 or link:host:5-leaf:2.0"));
}

absl::StatusOr<uint32_t> ParseIndex(absl::string_view text, absl::string_view kind,
                                    uint32_t count) {
  uint32_t index = 0;
  if (absl::SimpleAtoi(text, &index) && index < count) return index;
  return absl::InvalidArgumentError(
      absl::StrCat("there is no ", kind, " '", text, "'; choose from 0 to ", count - 1));
}

}  // namespace

struct Topology::Node {
  enum Kind : uint8_t { kHost, kLeaf, kSpine };

  Kind kind;
  uint32_t plane;
  uint32_t index;
};

absl::StatusOr<Topology::Node> Topology::FindNode(absl::string_view name) const {
  const std::vector<absl::string_view> words = absl::StrSplit(name, absl::ByAnyChar(":."));
  const absl::string_view kind = absl::StripAsciiWhitespace(words[0]);
  if (kind == "host" && words.size() == 2) {
    ASSIGN_OR_RETURN(const uint32_t host, ParseIndex(words[1], kind, host_count()));
    return Node{Node::kHost, 0, host};
  }
  const bool leaf = kind == "leaf";
  if ((!leaf && kind != "spine") || words.size() != 3) return BadName(name);
  ASSIGN_OR_RETURN(const uint32_t plane, ParseIndex(words[1], "plane", planes_));
  ASSIGN_OR_RETURN(const uint32_t index, ParseIndex(words[2], kind, leaf ? leaves_ : half_));
  return Node{leaf ? Node::kLeaf : Node::kSpine, plane, index};
}

absl::StatusOr<Part> Topology::FindLink(absl::string_view ends) const {
  const std::vector<absl::string_view> names = absl::StrSplit(ends, '-');
  if (names.size() != 2) return BadName(absl::StrCat("link:", ends));
  ASSIGN_OR_RETURN(Node lower, FindNode(names[0]));
  ASSIGN_OR_RETURN(Node upper, FindNode(names[1]));
  if (lower.kind > upper.kind) std::swap(lower, upper);
  if (lower.kind == Node::kHost && upper.kind == Node::kLeaf) {
    const Channel uplink = Uplink(lower.index, upper.plane);
    if (uplink.node == Leaf(upper.plane, upper.index)) return LinkPart(uplink.link);
    return absl::InvalidArgumentError(absl::StrCat("no link joins ", names[0], " and ", names[1],
                                                   "; the host's link in that plane is ",
                                                   PartName(LinkPart(uplink.link))));
  }
  if (lower.kind == Node::kLeaf && upper.kind == Node::kSpine && lower.plane == upper.plane) {
    return LinkPart(SpineLink(lower.plane, lower.index, upper.index));
  }
  return absl::InvalidArgumentError(
      absl::StrCat("no link joins ", names[0], " and ", names[1],
                   "; links join a host to its leaves, and a leaf to the spines of its plane"));
}

absl::StatusOr<Part> Topology::FindPart(absl::string_view name) const {
  const std::string lowered = absl::AsciiStrToLower(absl::StripAsciiWhitespace(name));
  absl::string_view rest = lowered;
  if (absl::ConsumePrefix(&rest, "plane:")) return ParseIndex(rest, "plane", planes_);
  if (absl::ConsumePrefix(&rest, "link:")) return FindLink(rest);
  ASSIGN_OR_RETURN(const Node node, FindNode(rest));
  if (node.kind == Node::kHost) return BadName(name);
  return SwitchPart(node.kind == Node::kLeaf ? Leaf(node.plane, node.index)
                                             : Spine(node.plane, node.index));
}

absl::StatusOr<Channel> Topology::FindEntrance(absl::string_view ends) const {
  const std::string lowered = absl::AsciiStrToLower(absl::StripAsciiWhitespace(ends));
  ends = absl::StripPrefix(lowered, "link:");
  ASSIGN_OR_RETURN(const Part link, FindLink(ends));
  const std::vector<absl::string_view> names = absl::StrSplit(ends, '-');
  ASSIGN_OR_RETURN(Node inside, FindNode(names[0]));
  ASSIGN_OR_RETURN(Node outside, FindNode(names[1]));
  if (inside.kind == Node::kHost) std::swap(inside, outside);
  return Channel{.node = inside.kind == Node::kLeaf ? Leaf(inside.plane, inside.index)
                                                    : Spine(inside.plane, inside.index),
                 .link = link - LinkPart(0),
                 .direction = outside.kind < inside.kind ? Channel::kUp : Channel::kDown};
}

std::string Topology::PartName(Part part) const {
  if (part < SwitchPart(0)) return absl::StrCat("plane:", part);
  if (part < LinkPart(0)) {
    const uint32_t plane = switches_[part - SwitchPart(0)].plane;
    const uint32_t index = part - SwitchPart(Leaf(plane, 0));
    return index < leaves_ ? absl::StrCat("leaf:", plane, ".", index)
                           : absl::StrCat("spine:", plane, ".", index - leaves_);
  }
  const uint32_t plane = (part - LinkPart(0)) / links_per_plane();
  const uint32_t link = (part - LinkPart(0)) % links_per_plane();
  if (link < host_count())
    return absl::StrCat("link:host:", link, "-leaf:", plane, ".", link / half_);
  const uint32_t uplink = link - host_count();
  return absl::StrCat("link:leaf:", plane, ".", uplink / half_, "-spine:", plane, ".",
                      uplink % half_);
}

}  // namespace spraynic
