#include "lib/workload/traffic_spec.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "lib/base/status.h"
#include "lib/workload/patterns.h"

namespace spraynic::workload {
namespace {

using absl::string_view;

struct Pattern {
  std::vector<string_view> Keys() const { return absl::StrSplit(keys, ' '); }

  const char* kind;
  const char* help;
  const char* keys;
  absl::Status (*add)(Builder& builder);
};

constexpr char kPhasedKeys[] =
    "size ranks algorithm groups placement first iterations start-us name";

constexpr Pattern kPatterns[] = {
    {"flow", "One host sends to another", "size from to iterations start-us name", AddFlow},
    {"permutation", "Each host sends to one other, and receives from one",
     "size hosts shift groups placement first iterations start-us name", AddPermutation},
    {"incast", "Many hosts send to one, perhaps beside victims that send to its neighbours",
     "size senders receiver victims victim-size victim-from placement first iterations start-us "
     "name",
     AddIncast},
    {"allreduce", "Every rank ends with the sum of all buffers", kPhasedKeys, AddAllReduce},
    {"reducescatter", "Each rank ends with its own part of the sum", kPhasedKeys, AddReduceScatter},
    {"allgather", "Every rank ends with the parts of all", kPhasedKeys, AddAllGather},
    {"alltoall", "Each rank sends a part of its buffer to every other",
     "size ranks window groups placement first iterations start-us name", AddAllToAll},
    {"matrix", "A connection matrix in htsim's format; its path alone will do",
     "file unit start-us name", AddMatrix},
};

constexpr char kKeyHelp[] = R"(Keys:
  size           Bytes in a flow, or in a collective's whole buffer: 2000000, 2MB, 64KiB
  from, to       Default to the first host and the last
  hosts, ranks   How many take part in each group; all that fit by default
  senders        How many send to the receiver, which is host 0 by default
  shift          Send to the host this many places on, rather than to a random one
  victim-from    idle (hosts of their own) or sender (the incast's senders)
  algorithm      ring or halving-doubling
  window         Sends that a rank has open at once; all by default
  groups         Copies that run at once on different hosts
  placement      consecutive, strided (across leaves), random or rails (across servers)
  first          The lowest host to take
  iterations     Times to repeat it, each after the last
  start-us       When it begins
  name           What to call it in the results
  unit           Of the matrix's start times: us or ps
Join patterns with + to run them together.
)";

bool IsFile(string_view text) {
  std::error_code unreadable;
  return std::filesystem::is_regular_file(std::string(text), unreadable);
}

const Pattern* FindPattern(string_view text) {
  const std::string kind = absl::StrReplaceAll(Spec::KindOf(text), {{"-", ""}});
  const Pattern* pattern = std::ranges::find(kPatterns, kind, &Pattern::kind);
  return pattern == std::end(kPatterns) ? nullptr : pattern;
}

absl::Status AddPattern(const Pattern& pattern, string_view text, const Hosts& hosts,
                        Random& random, Workload& workload) {
  ASSIGN_OR_RETURN(const Spec spec, Spec::Parse(text));
  RETURN_IF_ERROR(spec.CheckKeys(pattern.Keys()));
  ASSIGN_OR_RETURN(Builder builder, Builder::Create(spec, hosts, random, workload));
  return pattern.add(builder);
}

absl::Status AddPart(string_view text, const Hosts& hosts, Random& random, Workload& workload) {
  if (const Pattern* pattern = FindPattern(text)) {
    return AddPattern(*pattern, text, hosts, random, workload);
  }
  if (IsFile(text) || Spec::KindOf(text).find_first_of("./") != std::string::npos) {
    const Spec no_keys;
    ASSIGN_OR_RETURN(Builder builder, Builder::Create(no_keys, hosts, random, workload));
    return AddMatrixFile(builder, std::string(text));
  }
  const auto add_kind = [](std::string* out, const Pattern& known) { *out += known.kind; };
  return absl::InvalidArgumentError(
      absl::StrCat("there is no traffic pattern or file '", text.substr(0, text.find(':')),
                   "'; the patterns are ", absl::StrJoin(kPatterns, ", ", add_kind)));
}

// A `+` joins patterns unless it is in the exponent of a number, or the whole is a path.
std::vector<std::string> SplitParts(string_view spec) {
  if (IsFile(spec)) return {std::string(spec)};
  std::vector<std::string> parts;
  for (const string_view piece : absl::StrSplit(spec, '+')) {
    const string_view part = absl::StripAsciiWhitespace(piece);
    if (!parts.empty() && !part.empty() && absl::ascii_isdigit(part[0]) && !IsFile(part)) {
      absl::StrAppend(&parts.back(), "+", part);
    } else {
      parts.emplace_back(part);
    }
  }
  return parts;
}

}  // namespace

absl::StatusOr<Workload> ParseTraffic(string_view spec, const Hosts& hosts, uint64_t seed) {
  Random random(seed);
  Workload workload;
  for (const std::string& part : SplitParts(absl::StripAsciiWhitespace(spec))) {
    RETURN_IF_ERROR(AddPart(part, hosts, random, workload));
  }
  return workload;
}

std::string TrafficHelp() {
  std::string text = "Traffic patterns, written kind:key=value,...\n";
  for (const Pattern& pattern : kPatterns) {
    absl::StrAppendFormat(&text, "  %-14s %s\n  %-14s   %s\n", pattern.kind, pattern.help, "",
                          pattern.keys);
  }
  return text + kKeyHelp;
}

}  // namespace spraynic::workload
