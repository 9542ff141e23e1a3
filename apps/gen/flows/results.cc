#include "apps/gen/flows/results.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "apps/common/figures_json.h"
#include "apps/common/json_text.h"

namespace spraynic::gen::flows {
namespace {

using workload::GroupSummary;

std::string Time(Nanos time) {
  return time == kNever ? "unfinished"
                        : absl::StrFormat("%.1f", static_cast<double>(time) / kMicrosecond);
}

std::string Rate(std::optional<double> gbps) { return gbps ? absl::StrFormat("%.2f", *gbps) : "-"; }

std::string Row(const GroupSummary& group) {
  return absl::StrFormat("%8d %10d %11s %11s %11s %10s %10s %9s  %s\n", group.flows,
                         group.unfinished(), Time(group.median), Time(group.p99), Time(group.tail),
                         Rate(group.flow_gbps), Rate(group.goodput_gbps), Rate(group.bus_gbps),
                         absl::Utf8SafeCHexEscape(group.name));
}

}  // namespace

std::string ResultsText(const Results& results) {
  std::string text =
      "   Flows Unfinished   Median µs      p99 µs     Tail µs  Flow Gb/s Total Gb/s  Bus Gb/s  "
      "Group\n";
  for (const GroupSummary& group : results.summary.groups) text += Row(group);
  if (results.summary.groups.size() > 1) text += Row(results.summary.all);
  return text + absl::StrFormat("%d hosts on %s: %d bytes verified, %d wrong, %d retransmits\n",
                                results.hosts, results.transport, results.totals.verified_bytes,
                                results.totals.wrong_bytes, results.totals.retransmits);
}

std::string ResultsJson(const Results& results) {
  using Json = nlohmann::ordered_json;
  Json object = {{"traffic", results.traffic},
                 {"transport", results.transport},
                 {"seed", results.seed},
                 {"hosts", results.hosts},
                 {"threads", results.threads}};
  object.update(FiguresJson(results.summary.all));
  object.update({{"retransmits", results.totals.retransmits},
                 {"verified_bytes", results.totals.verified_bytes},
                 {"wrong_bytes", results.totals.wrong_bytes}});
  for (const GroupSummary& group : results.summary.groups) {
    object["groups"].emplace_back(Json{{"name", group.name}}).update(FiguresJson(group));
  }
  // A file's name need not be UTF-8.
  return JsonText(object, 2) + '\n';
}

}  // namespace spraynic::gen::flows
