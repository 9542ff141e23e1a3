#include "apps/gen/shell.h"

#include <functional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "apps/common/interrupt.h"
#include "apps/gen/report.h"
#include "lib/base/clock.h"
#include "lib/base/status.h"

namespace spraynic::gen {

Shell::Shell(Generator& generator, const Traffic& traffic)
    : generator_(generator), traffic_(traffic) {
  const auto add = [this](const char* phrase, const char* operands, const char* help, auto run) {
    AddCommand(phrase, operands, help, std::bind_front(run, this));
  };
  add("start", "", "Start a run on new QPs", &Shell::Start);
  add("stop", "", "Let the requests in flight complete, and show the statistics", &Shell::Stop);
  add("wait", "[SECONDS]", "Wait for the run to end, or for that long", &Shell::Wait);
  add("set", "NAME VALUE", "Change a setting; a run in progress starts again", &Shell::SetOne);
  add("show port stats", "[all]", "Statistics since they were cleared", &Shell::ShowStatistics);
  add("clear port stats", "[all]", "Set the statistics to zero", &Shell::ClearStatistics);
  add("show qp", "", "Sequence numbers, window and RTT of each QP", &Shell::ShowQps);
  add("show ev", "[QP]", "Path and state of each EV of a QP", &Shell::ShowEvs);
  add("show config", "", "The settings", &Shell::ShowConfig);
  AddCommonCommands("Stop and leave");
  for (const Setting& setting : Settings()) AddSetting(setting.name, setting.help, setting.words);
}

// There is one port, which testpmd's users name in either of these ways.
absl::Status Shell::CheckPort(Words operands, const char* phrase) {
  const bool named = operands.size() == 1 && (operands[0] == "all" || operands[0] == "0");
  return named || operands.empty() ? absl::OkStatus() : Unexpected(operands[0], phrase);
}

absl::Status Shell::Finish() {
  if (!quit() && traffic_.Bounded()) RETURN_IF_ERROR(AdvanceUntil(kNever));
  return generator_.Stop();
}

absl::Status Shell::Start(Words) {
  RETURN_IF_ERROR(generator_.Start(traffic_));
  return generator_.Advance();
}

absl::Status Shell::Stop(Words) {
  absl::Status status = generator_.Stop();
  status.Update(ShowStatistics({}));
  return status;
}

absl::Status Shell::Wait(Words operands) {
  if (operands.empty()) {
    if (!generator_.running() || traffic_.Bounded()) return AdvanceUntil(kNever);
    return absl::FailedPreconditionError("this run has no end; set count or seconds, or `wait 1`");
  }
  Traffic limit;
  RETURN_IF_ERROR(Set(limit, "seconds", absl::StrJoin(operands, " ")));
  return AdvanceUntil(MonotonicNow() + static_cast<Nanos>(limit.seconds * kSecond));
}

absl::Status Shell::AdvanceUntil(Nanos deadline) {
  while (generator_.running() && interrupted == 0 && MonotonicNow() < deadline) {
    RETURN_IF_ERROR(generator_.Advance());
  }
  return absl::OkStatus();
}

absl::Status Shell::SetOne(Words operands) {
  if (operands.size() < 2) return absl::InvalidArgumentError("usage: set NAME VALUE");
  Traffic changed = traffic_;
  RETURN_IF_ERROR(Set(changed, operands[0], absl::StrJoin(operands.subspan(1), " ")));
  RETURN_IF_ERROR(CheckTraffic(generator_.device(), changed));
  traffic_ = changed;
  if (!generator_.running()) return absl::OkStatus();
  RETURN_IF_ERROR(generator_.Stop());
  return Start({});
}

absl::Status Shell::ShowStatistics(Words operands) {
  RETURN_IF_ERROR(CheckPort(operands, "show port stats"));
  return Print(StatisticsText(generator_.Collect()));
}

absl::Status Shell::ClearStatistics(Words operands) {
  RETURN_IF_ERROR(CheckPort(operands, "clear port stats"));
  generator_.Clear();
  return absl::OkStatus();
}

// Those of the latest run, unless the number of QPs has been changed since.
absl::StatusOr<const Endpoint*> Shell::CurrentEndpoint() {
  const Endpoint* latest = generator_.endpoint();
  if (latest == nullptr || latest->traffic().qps != traffic_.qps) {
    RETURN_IF_ERROR(generator_.ConnectIdle(traffic_));
  }
  return generator_.endpoint();
}

absl::Status Shell::ShowQps(Words) {
  ASSIGN_OR_RETURN(const Endpoint* endpoint, CurrentEndpoint());
  ASSIGN_OR_RETURN(const std::string table, QpTable(*endpoint));
  return Print(table);
}

absl::Status Shell::ShowEvs(Words operands) {
  if (generator_.device().transport == "roce") {
    return Print("  RoCEv2 has no EVs: each QP keeps to one path. UET and MRC spray.\n");
  }
  uint32_t qp = 0;
  if (!operands.empty() &&
      (!absl::SimpleAtoi(absl::StrJoin(operands, " "), &qp) || qp >= traffic_.qps)) {
    return absl::InvalidArgumentError(absl::StrCat("expected a QP from 0 to ", traffic_.qps - 1));
  }
  ASSIGN_OR_RETURN(const Endpoint* endpoint, CurrentEndpoint());
  return Print(EvTable(endpoint->qp(qp)));
}

absl::Status Shell::ShowConfig(Words) { return Print(ConfigText(generator_.device(), traffic_)); }

}  // namespace spraynic::gen
