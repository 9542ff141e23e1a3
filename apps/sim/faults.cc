#include "apps/sim/faults.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "apps/sim/duration.h"
#include "lib/base/plain_text.h"
#include "lib/base/spec.h"
#include "lib/base/status.h"
#include "lib/fabric/settings_file.h"

namespace spraynic::sim {
namespace {

using Text = absl::string_view;

constexpr auto kKindNames = std::to_array<Text>({"down", "slow", "lossy", "flap", "reboot"});
constexpr size_t kMaxFaults = 10'000;
constexpr int64_t kMaxFlaps = 100'000;  // Of all faults together.
constexpr size_t kMaxFaultFileSize = 4 << 20;
constexpr double kLeastRate = 0.001;

// With no `fallback`, the key must be given.
absl::StatusOr<Nanos> TimeOf(const Spec& spec, Text key, Nanos least,
                             std::optional<Nanos> fallback = std::nullopt) {
  if (!spec.Find(key) && fallback) return *fallback;
  const Nanos time = ParseDuration(spec.Find(key).value_or("")).value_or(-1);
  if (time >= least) return time;
  return spec.Refuse(
      key, absl::StrCat(kDurationExpected, least > 0 ? ", above 0 and" : ",", " up to an hour"));
}

absl::StatusOr<double> FractionOf(const Spec& spec, Text key, double least) {
  Text text = spec.Find(key).value_or("");
  const double whole = absl::ConsumeSuffix(&text, "%") ? 100 : 1;
  double value = 0;
  if (absl::SimpleAtod(text, &value) && value / whole >= least && value <= whole) {
    return value / whole;
  }
  return spec.Refuse(key, absl::StrCat("a fraction from ", least, " to 1, such as 0.25 or 25%"));
}

absl::Status ReadSeverity(const Spec& spec, Fault& fault) {
  if (fault.kind == Fault::kSlow) {
    ASSIGN_OR_RETURN(fault.rate, FractionOf(spec, "rate", kLeastRate));
  } else if (fault.kind == Fault::kLossy) {
    ASSIGN_OR_RETURN(fault.loss, FractionOf(spec, "loss", 0));
  } else if (fault.kind == Fault::kFlap) {
    ASSIGN_OR_RETURN(fault.period, TimeOf(spec, "period", 1));
    ASSIGN_OR_RETURN(fault.down, TimeOf(spec, "down", 1, (fault.period + 1) / 2));
    if (fault.down >= fault.period) return spec.Refuse("down", "shorter than the period");
  }
  return absl::OkStatus();
}

absl::StatusOr<Fault> ParseFault(Text text, size_t topology_count) {
  const auto name = std::ranges::find(kKindNames, Spec::KindOf(text));
  if (name == kKindNames.end()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "there is no fault '", Spec::KindOf(text),
        "'; there are: ", absl::StrJoin(kKindNames, ", "), ", as in down:part=plane:0,at=100us"));
  }
  Fault fault{.kind = static_cast<Fault::Kind>(name - kKindNames.begin())};
  ASSIGN_OR_RETURN(const Spec spec, Spec::Parse(text));
  std::vector<Text> keys = {"part", "at", "for", "topology"};
  if (fault.kind == Fault::kSlow) keys.emplace_back("rate");
  if (fault.kind == Fault::kLossy) keys.emplace_back("loss");
  if (fault.kind == Fault::kFlap) keys.insert(keys.end(), {"period", "down"});
  RETURN_IF_ERROR(spec.CheckKeys(keys));

  if (!spec.Find("part")) return spec.Refuse("part", "the name of a link, switch or plane");
  fault.part = std::string(*spec.Find("part"));
  ASSIGN_OR_RETURN(fault.start, TimeOf(spec, "at", 0, 0));
  if (spec.Find("for") || fault.kind == Fault::kFlap || fault.kind == Fault::kReboot) {
    ASSIGN_OR_RETURN(const Nanos length, TimeOf(spec, "for", 1));
    fault.end = fault.start + length;
  }
  if (spec.Find("topology")) {
    ASSIGN_OR_RETURN(const size_t place, spec.Whole("topology", 1, topology_count));
    fault.topology = place - 1;
  }
  RETURN_IF_ERROR(ReadSeverity(spec, fault));
  return fault;
}

struct FaultText {
  std::string where;
  std::string spec;
};

absl::Status AppendLines(const std::string& path, std::vector<FaultText>& texts) {
  std::string content;
  std::ifstream file(path);
  for (std::array<char, 4096> block; file && content.size() <= kMaxFaultFileSize;) {
    content.append(block.data(), file.read(block.data(), block.size()).gcount());
  }
  if (!file.is_open() || file.bad()) return absl::ErrnoToStatus(errno, "cannot read " + path);
  if (content.size() > kMaxFaultFileSize) {
    return absl::InvalidArgumentError(absl::StrCat(path, " is too large for a list of faults"));
  }
  int number = 0;
  for (const Text line : absl::StrSplit(PlainText(content), '\n')) {
    ++number;
    const Text spec = absl::StripAsciiWhitespace(line.substr(0, line.find('#')));
    if (!spec.empty()) texts.push_back({absl::StrCat(path, ":", number), std::string(spec)});
  }
  return absl::OkStatus();
}

// A fault's hold on its part begins or ends.
struct Edge {
  Nanos at;
  bool begins;
  const Fault* fault;
};

void AppendEdges(const Fault& fault, std::vector<Edge>& edges) {
  const auto hold = [&](Nanos from, Nanos to) {
    edges.push_back({from, true, &fault});
    if (to != kNever) edges.push_back({to, false, &fault});
  };
  if (fault.kind != Fault::kFlap) return hold(fault.start, fault.end);
  for (Nanos from = fault.start; from < fault.end; from += fault.period) {
    hold(from, std::min(from + fault.down, fault.end));
  }
}

// What the faults that now hold one part do to it.
class PartCondition {
 public:
  void Cross(const Edge& edge) {
    const auto update = [&edge](std::multiset<double>& values, double value) {
      if (edge.begins) {
        values.insert(value);
      } else {
        values.erase(values.find(value));
      }
    };
    if (edge.fault->kind == Fault::kSlow) {
      update(rates_, edge.fault->rate);
    } else if (edge.fault->kind == Fault::kLossy) {
      update(losses_, edge.fault->loss);
      loss_ = 0;
      for (const double loss : losses_) loss_ += (1 - loss_) * loss;
    } else {
      outages_ += edge.begins ? 1 : -1;
    }
  }

  Change AsChange(Nanos at, const std::string& part) const {
    return {.at = at, .part = part, .up = outages_ == 0, .rate = *rates_.begin(), .loss = loss_};
  }

 private:
  int outages_ = 0;
  std::multiset<double> rates_ = {1};
  std::multiset<double> losses_;
  double loss_ = 0;
};

absl::StatusOr<Part> PartOf(const Fault& fault, const Cabling& cabling) {
  ASSIGN_OR_RETURN(const Part part, cabling.FindPart(fault.part));
  const bool is_switch = part >= cabling.SwitchPart(0) && part < cabling.LinkPart(0);
  if (fault.kind != Fault::kReboot || is_switch) return part;
  return absl::InvalidArgumentError(
      absl::StrCat("only a switch reboots; for ", fault.part, ", use down"));
}

}  // namespace

absl::string_view Fault::KindName() const { return kKindNames[kind]; }

absl::StatusOr<std::vector<Fault>> ReadFaults(std::span<const std::string> specs,
                                              std::span<const std::string> files,
                                              size_t topology_count) {
  std::vector<FaultText> texts;
  for (const std::string& spec : specs) texts.push_back({"--fault " + spec, spec});
  for (const std::string& path : files) RETURN_IF_ERROR(AppendLines(path, texts));
  if (texts.size() > kMaxFaults) {
    return absl::InvalidArgumentError(
        absl::StrCat("there are ", texts.size(), " faults, and the most is ", kMaxFaults));
  }
  std::vector<Fault> faults;
  int64_t flaps = 0;
  for (const auto& [where, spec] : texts) {
    const absl::StatusOr<Fault> parsed = ParseFault(spec, topology_count);
    RETURN_IF_ERROR(Located(where, parsed.status()));
    Fault& fault = faults.emplace_back(*parsed);
    fault.where = where;
    if (fault.kind == Fault::kFlap) flaps += (fault.end - fault.start - 1) / fault.period + 1;
    if (flaps > kMaxFlaps) {
      return absl::InvalidArgumentError(absl::StrCat(where, ": that makes ", flaps,
                                                     " flaps, and the most is ", kMaxFlaps,
                                                     "; give a longer period= or a shorter for="));
    }
  }
  return faults;
}

absl::StatusOr<std::vector<Change>> ScheduleFaults(std::span<const Fault> faults,
                                                   const Cabling& cabling) {
  std::map<Part, std::vector<Edge>> edges_by_part;
  for (const Fault& fault : faults) {
    const absl::StatusOr<Part> part = PartOf(fault, cabling);
    RETURN_IF_ERROR(Located(fault.where, part.status()));
    AppendEdges(fault, edges_by_part[*part]);
  }
  std::vector<Change> changes;
  for (auto& [part, edges] : edges_by_part) {
    std::ranges::sort(edges, {}, &Edge::at);
    const std::string name = cabling.PartName(part);
    PartCondition condition;
    for (size_t i = 0; i < edges.size(); ++i) {
      condition.Cross(edges[i]);
      if (i + 1 == edges.size() || edges[i + 1].at != edges[i].at) {
        changes.push_back(condition.AsChange(edges[i].at, name));
      }
    }
  }
  return changes;
}

}  // namespace spraynic::sim
