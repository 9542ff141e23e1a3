#include "apps/gen/shell.h"

#include <algorithm>
#include <iostream>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "apps/gen/interrupt.h"
#include "apps/gen/report.h"
#include "lib/base/clock.h"
#include "lib/base/status.h"

namespace spraynic::gen {
namespace {

std::vector<std::string> SplitWords(absl::string_view line) {
  line = absl::StripPrefix(line.substr(0, line.find('#')), "\xef\xbb\xbf");  // A byte order mark.
  return absl::StrSplit(absl::AsciiStrToLower(line), absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty());
}

bool BeginsWith(std::span<const std::string> words, std::span<const std::string> start) {
  return words.size() >= start.size() && std::ranges::equal(words.first(start.size()), start);
}

absl::Status Print(const std::string& text) {
  std::cout << text << std::flush;
  return absl::OkStatus();
}

}  // namespace

std::span<const Shell::Entry> Shell::Entries() {
  static constexpr Entry kEntries[] = {
      {"start", "", "Start a run on new QPs", &Shell::Start},
      {"stop", "", "Let the writes in flight complete, and show the statistics", &Shell::Stop},
      {"wait", "[SECONDS]", "Wait for the run to end, or for that long", &Shell::Wait},
      {"set", "NAME VALUE", "Change a setting; a run in progress starts again", &Shell::SetOne},
      {"show port stats", "[all]", "Statistics since they were cleared", &Shell::ShowStatistics},
      {"clear port stats", "[all]", "Set the statistics to zero", &Shell::ClearStatistics},
      {"show qp", "", "Sequence numbers, window and RTT of each QP", &Shell::ShowQps},
      {"show ev", "[QP]", "Path and state of each EV of a QP", &Shell::ShowEvs},
      {"show config", "", "The settings", &Shell::ShowConfig},
      {"help", "", "This list", &Shell::Help},
      {"quit", "", "Stop and leave", &Shell::Quit},
  };
  return kEntries;
}

absl::Status Shell::Execute(absl::string_view line) {
  const std::vector<std::string> words = SplitWords(line);
  if (words.empty()) return absl::OkStatus();
  for (const Entry& entry : Entries()) {
    const std::vector<std::string> phrase = SplitWords(entry.phrase);
    if (!BeginsWith(words, phrase)) continue;
    Words operands = Words(words).subspan(phrase.size());
    // There is one port, which testpmd's users name in either of these ways.
    const bool names_port = absl::string_view(entry.operands) == "[all]";
    if (names_port && operands.size() == 1 && (operands[0] == "all" || operands[0] == "0")) {
      operands = {};
    }
    if (!operands.empty() && (names_port || *entry.operands == '\0')) {
      return absl::InvalidArgumentError(
          absl::StrCat("unexpected '", operands[0], "' after `", entry.phrase, "`"));
    }
    return (this->*entry.run)(operands);
  }
  return absl::InvalidArgumentError(
      absl::StrCat("unknown command '", absl::StrJoin(words, " "), "'; `help` lists them"));
}

std::vector<std::string> Shell::Completions(absl::string_view before, absl::string_view prefix) {
  const std::vector<std::string> typed = SplitWords(before);
  std::set<std::string> found;
  const auto offer = [&](const std::vector<std::string>& phrase) {
    if (phrase.size() > typed.size() && BeginsWith(phrase, typed) &&
        absl::StartsWithIgnoreCase(phrase[typed.size()], prefix)) {
      found.insert(phrase[typed.size()]);
    }
  };
  for (const Entry& entry : Entries()) offer(SplitWords(entry.phrase));
  for (const Setting& setting : Settings()) {
    offer({"set", setting.name});
    for (const std::string& word : setting.words) offer({"set", setting.name, word});
  }
  return {found.begin(), found.end()};
}

absl::Status Shell::Finish() {
  if (!quit_ && traffic_.Bounded()) RETURN_IF_ERROR(AdvanceUntil(kNever));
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
  RETURN_IF_ERROR(changed.Check());
  traffic_ = changed;
  if (!generator_.running()) return absl::OkStatus();
  RETURN_IF_ERROR(generator_.Stop());
  return Start({});
}

absl::Status Shell::ShowStatistics(Words) { return Print(StatisticsText(generator_.Collect())); }

absl::Status Shell::ClearStatistics(Words) {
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
  uint32_t qp = 0;
  if (!operands.empty() &&
      (!absl::SimpleAtoi(absl::StrJoin(operands, " "), &qp) || qp >= traffic_.qps)) {
    return absl::InvalidArgumentError(absl::StrCat("expected a QP from 0 to ", traffic_.qps - 1));
  }
  ASSIGN_OR_RETURN(const Endpoint* endpoint, CurrentEndpoint());
  return Print(EvTable(endpoint->qp(qp)));
}

absl::Status Shell::ShowConfig(Words) { return Print(ConfigText(traffic_)); }

absl::Status Shell::Help(Words) {
  std::string text = "Commands:\n";
  for (const Entry& entry : Entries()) {
    absl::StrAppendFormat(&text, "  %-24s%s\n", absl::StrCat(entry.phrase, " ", entry.operands),
                          entry.help);
  }
  text += "Settings:\n";
  for (const Setting& setting : Settings()) {
    absl::StrAppendFormat(&text, "  %-24s%s\n", setting.name, setting.help);
  }
  return Print(text);
}

absl::Status Shell::Quit(Words) {
  quit_ = true;
  return absl::OkStatus();
}

}  // namespace spraynic::gen
