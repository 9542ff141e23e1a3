#include "apps/sim/flow_file.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace spraynic::sim {
namespace {

// A group can be named after a file, and a spreadsheet would run a name that starts as a formula.
std::string TextField(std::string text) {
  if (text.find_first_of("=+-@\t\r") == 0) text.insert(0, "'");
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  return absl::StrCat("\"", absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
}

std::string TimeField(Nanos time) {
  return time == kNever ? "" : absl::StrFormat("%d.%03d", time / kMicrosecond, time % kMicrosecond);
}

}  // namespace

void WriteFlows(size_t run, const workload::Workload& workload, const Outcome& outcome,
                std::ostream& out) {
  if (run == 0) out << "run,flow,group,source,destination,bytes,start_us,finish_us,state\n";
  std::vector<std::string> groups;
  groups.reserve(workload.groups.size());
  for (const workload::Group& group : workload.groups) groups.push_back(TextField(group.name));
  for (size_t id = 0; id < workload.flows.size(); ++id) {
    const workload::Flow& flow = workload.flows[id];
    const auto& times = outcome.flows[id];
    const char* state = times.completed() ? "completed" : times.failed ? "failed" : "unfinished";
    out << absl::StreamFormat("%d,%d,%s,%d,%d,%d,%s,%s,%s\n", run, id, groups[flow.group],
                              flow.source, flow.destination, flow.bytes, TimeField(times.started),
                              TimeField(times.finished), state);
  }
}

}  // namespace spraynic::sim
