// A topology's SPEC as text.
#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "lib/base/status.h"
#include "lib/fabric/settings.h"
#include "lib/fabric/topologies/kinds.h"

namespace spraynic {
namespace {

using TextPair = std::pair<absl::string_view, absl::string_view>;

// In the order of TopologySpec::Kind.
constexpr std::array kKinds = {&kMultiplane,    &kLeafSpine, &kFatTree,
                               &kRailOptimised, &kRailOnly,  &kHpn};

// So that fattree, Fat_Tree and rail-optimized are all understood.
std::string Bare(absl::string_view name) {
  return absl::StrReplaceAll(SettingName(name), {{"-", ""}, {"ized", "ised"}});
}

absl::StatusOr<TopologySpec> UsualSpec(absl::string_view name) {
  const auto found = std::ranges::find(kKinds, Bare(name),
                                       [](const TopologyKind* kind) { return Bare(kind->name); });
  if (found == kKinds.end()) {
    const auto add_name = [](std::string* out, const TopologyKind* kind) { *out += kind->name; };
    return Impossible("there is no topology '", name,
                      "'; there are: ", absl::StrJoin(kKinds, ", ", add_name));
  }
  TopologySpec spec{.kind = static_cast<TopologySpec::Kind>(found - kKinds.begin())};
  for (const TopologyKey& key : (*found)->keys) spec.*key.member = key.usual;
  return spec;
}

absl::Status CheckValue(const TopologyKey& key, int value) {
  const bool even = key.form == kEven;
  if (value >= key.least && value <= key.most && (!even || value % 2 == 0)) return absl::OkStatus();
  return Impossible(key.name, " must be ", even ? "an even number " : "", "from ", key.least,
                    " to ", key.most, ", not ", value);
}

absl::Status ApplyKey(absl::string_view option, TopologySpec& spec) {
  const auto [name, text] = TextPair(absl::StrSplit(option, absl::MaxSplits('=', 1)));
  const TopologyKind& kind = KindOf(spec);
  const auto key = std::ranges::find(kind.keys, Bare(name),
                                     [](const TopologyKey& each) { return Bare(each.name); });
  if (key == kind.keys.end()) {
    const auto add_name = [](std::string* out, const TopologyKey& each) { *out += each.name; };
    return Impossible(kind.name, " has no key '", name, "'; it has ",
                      absl::StrJoin(kind.keys, ", ", add_name));
  }
  int& value = spec.*key->member;
  absl::string_view number = absl::StripAsciiWhitespace(text);
  if (key->member == &TopologySpec::oversubscription) absl::ConsumeSuffix(&number, ":1");
  if (!absl::SimpleAtoi(number, &value)) {
    return Impossible(key->name, " must be a whole number from ", key->least, " to ", key->most,
                      ", not '", text, "'");
  }
  return CheckValue(*key, value);
}

}  // namespace

const TopologyKind& KindOf(const TopologySpec& spec) { return *kKinds[spec.kind]; }

absl::StatusOr<int64_t> CountHosts(const TopologySpec& spec) {
  if (spec.kind >= kKinds.size()) return Impossible("there is no such kind of topology");
  const TopologyKind& kind = KindOf(spec);
  for (const TopologyKey& key : kind.keys) {
    if (spec.*key.member != key.usual) RETURN_IF_ERROR(CheckValue(key, spec.*key.member));
  }
  absl::StatusOr<int64_t> hosts = kind.check(spec);
  if (!hosts.ok()) return Impossible(ToString(spec), ": ", hosts.status().message());
  if (*hosts <= TopologySpec::kMaxHosts) return hosts;
  return Impossible(ToString(spec), " has ", *hosts, " hosts, and the most is ",
                    TopologySpec::kMaxHosts);
}

absl::StatusOr<TopologySpec> ParseTopologySpec(absl::string_view spec) {
  const auto [kind, options] = TextPair(absl::StrSplit(spec, absl::MaxSplits(':', 1)));
  ASSIGN_OR_RETURN(TopologySpec parsed, UsualSpec(kind));
  for (const absl::string_view option : absl::StrSplit(options, ',', absl::SkipWhitespace())) {
    RETURN_IF_ERROR(ApplyKey(option, parsed));
  }
  RETURN_IF_ERROR(CountHosts(parsed).status());
  return parsed;
}

std::string ToString(const TopologySpec& spec) {
  std::vector<std::string> options;
  for (const TopologyKey& key : KindOf(spec).keys) {
    if (key.form == kOptional && spec.*key.member == key.usual) continue;
    options.push_back(absl::StrCat(key.name, "=", spec.*key.member));
  }
  return absl::StrCat(KindOf(spec).name, ":", absl::StrJoin(options, ","));
}

}  // namespace spraynic
