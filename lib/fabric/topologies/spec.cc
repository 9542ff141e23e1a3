// A topology's SPEC as text.
#include "lib/base/spec.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "lib/base/invalid.h"
#include "lib/base/status.h"
#include "lib/fabric/settings.h"
#include "lib/fabric/topologies/graph_file.h"
#include "lib/fabric/topologies/kinds.h"

namespace spraynic {
namespace {

// In the order of TopologySpec::Kind.
constexpr std::array kKinds = {&kMultiplane, &kLeafSpine, &kFatTree, &kRailOptimised,
                               &kRailOnly,   &kHpn,       &kZcube,   &kTorus,
                               &kDragonfly,  &kBoardfly,  &kGraph};

// So that fattree and rail-optimized are all understood.
std::string Bare(absl::string_view name) {
  return absl::StrReplaceAll(name, {{"-", ""}, {"ized", "ised"}});
}

absl::StatusOr<TopologySpec> UsualSpec(absl::string_view name) {
  const auto found = std::ranges::find(kKinds, Bare(name),
                                       [](const TopologyKind* kind) { return Bare(kind->name); });
  if (found == kKinds.end()) {
    const auto add_name = [](std::string* out, const TopologyKind* kind) { *out += kind->name; };
    return Invalid("there is no topology '", name,
                   "'; there are: ", absl::StrJoin(kKinds, ", ", add_name));
  }
  TopologySpec spec{.kind = static_cast<TopologySpec::Kind>(found - kKinds.begin())};
  for (const TopologyKey& key : (*found)->keys) spec.*key.member = key.usual;
  return spec;
}

bool IsPathOfGraph(absl::string_view spec) {
  return absl::EndsWithIgnoreCase(spec, ".graph") && !UsualSpec(Spec::KindOf(spec)).ok();
}

absl::StatusOr<TopologySpec> WithGraph(TopologySpec spec, const std::string& directory,
                                       absl::string_view path) {
  ASSIGN_OR_RETURN(spec.graph,
                   GraphFile::Read(std::filesystem::path(directory) / std::string(path)));
  return spec;
}

absl::Status CheckValue(const TopologyKey& key, int value) {
  const bool even = key.form == kEven;
  if (value >= key.least && value <= key.most && (!even || value % 2 == 0)) return absl::OkStatus();
  return Invalid(key.name, " must be ", even ? "an even number " : "", "from ", key.least, " to ",
                 key.most, ", not ", value);
}

absl::Status ReadKey(const Spec& typed, const TopologyKey& key, TopologySpec& spec) {
  std::optional<absl::string_view> text = typed.Find(key.name);
  if (!text) return absl::OkStatus();
  int& value = spec.*key.member;
  if (key.form == kOnOff) {
    const std::optional<bool> on = ParseOnOrOff(*text);
    value = on.value_or(false) ? 1 : 0;
    return on ? absl::OkStatus() : typed.Refuse(key.name, "on or off");
  }
  if (key.member == &TopologySpec::oversubscription) absl::ConsumeSuffix(&*text, ":1");
  if (key.member == &TopologySpec::detours) absl::ConsumeSuffix(&*text, "%");
  if (absl::SimpleAtoi(*text, &value)) return CheckValue(key, value);
  return typed.Refuse(key.name, absl::StrCat("a whole number from ", key.least, " to ", key.most));
}

}  // namespace

const TopologyKind& KindOf(const TopologySpec& spec) { return *kKinds[spec.kind]; }

absl::StatusOr<int64_t> CountHosts(const TopologySpec& spec) {
  if (spec.kind >= kKinds.size()) return Invalid("there is no such kind of topology");
  const TopologyKind& kind = KindOf(spec);
  for (const TopologyKey& key : kind.keys) {
    if (spec.*key.member != key.usual) RETURN_IF_ERROR(CheckValue(key, spec.*key.member));
  }
  absl::StatusOr<int64_t> hosts = kind.check(spec);
  if (!hosts.ok()) return Invalid(ToString(spec), ": ", hosts.status().message());
  if (*hosts <= TopologySpec::kMaxHosts) return hosts;
  return Invalid(ToString(spec), " has ", *hosts, " hosts, and the most is ",
                 TopologySpec::kMaxHosts);
}

bool NamesATopology(absl::string_view spec) {
  return IsPathOfGraph(spec) || UsualSpec(Spec::KindOf(spec)).ok();
}

absl::StatusOr<TopologySpec> ParseTopologySpec(absl::string_view spec,
                                               const std::string& directory) {
  if (IsPathOfGraph(spec)) return WithGraph(*UsualSpec(kGraph.name), directory, spec);
  ASSIGN_OR_RETURN(TopologySpec parsed, UsualSpec(Spec::KindOf(spec)));
  ASSIGN_OR_RETURN(const Spec typed, Spec::Parse(spec));
  std::vector<absl::string_view> names;
  if (parsed.kind == TopologySpec::kGraph) names.emplace_back("file");
  for (const TopologyKey& key : KindOf(parsed).keys) names.emplace_back(key.name);
  RETURN_IF_ERROR(typed.CheckKeys(names));
  for (const TopologyKey& key : KindOf(parsed).keys) RETURN_IF_ERROR(ReadKey(typed, key, parsed));
  if (parsed.kind == TopologySpec::kGraph) {
    const std::optional<absl::string_view> path = typed.Find("file");
    if (!path) return typed.Refuse("file", "the path of a graph");
    return WithGraph(parsed, directory, *path);
  }
  RETURN_IF_ERROR(CountHosts(parsed).status());
  return parsed;
}

std::string ToString(const TopologySpec& spec) {
  std::vector<std::string> options;
  if (spec.graph != nullptr) options.push_back("file=" + spec.graph->path);
  for (const TopologyKey& key : KindOf(spec).keys) {
    if ((key.form == kOptional || key.form == kOnOff) && spec.*key.member == key.usual) continue;
    options.push_back(key.form == kOnOff ? absl::StrCat(key.name, "=on")
                                         : absl::StrCat(key.name, "=", spec.*key.member));
  }
  return absl::StrCat(KindOf(spec).name, ":", absl::StrJoin(options, ","));
}

}  // namespace spraynic
