#include "apps/spraynic/top/top.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <iostream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "apps/common/interrupt.h"
#include "apps/spraynic/stat.h"
#include "apps/spraynic/top/screen.h"
#include "apps/spraynic/top/watch.h"
#include "lib/base/clock.h"
#include "lib/base/plain_text.h"
#include "lib/base/status.h"

namespace spraynic::top {
namespace {

// The screen's first rates come this soon, whatever the interval.
constexpr Nanos kFirstInterval = 250 * kMillisecond;

Nanos IntervalOf(const Options& options) { return static_cast<Nanos>(options.interval * kSecond); }

absl::StatusOr<std::vector<size_t>> FindTables(const std::vector<std::string>& typed) {
  std::vector<std::string> names;
  for (const Table& table : Tabulate({}, {})) names.emplace_back(table.name);
  std::vector<size_t> found;
  for (const std::string& name : typed.empty() ? names : typed) {
    const auto at = std::ranges::find(names, PlainWord(name));
    if (at == names.end()) {
      return absl::InvalidArgumentError(
          absl::StrCat("there is no table '", name, "'; choose from ", absl::StrJoin(names, ", ")));
    }
    const size_t index = at - names.begin();
    if (std::ranges::count(found, index) == 0) found.push_back(index);
  }
  return found;
}

std::string ToText(std::span<const Table> tables, absl::Time time) {
  std::string text = absl::FormatTime("# %Y-%m-%dT%H:%M:%E3S%Ez\n", time, absl::LocalTimeZone());
  for (const Table& table : tables) {
    const std::vector<std::string> lines = table.Lines(table.rows, std::string::npos);
    absl::StrAppend(&text, "# ", table.name, "\n", absl::StrJoin(lines, "\n"), "\n\n");
  }
  return text;
}

absl::Status Print(const Options& options, std::span<const size_t> chosen, Watch& watch) {
  Nanos next = MonotonicNow();
  RETURN_IF_ERROR(watch.Next().status());
  for (uint64_t frame = 0; !options.count || frame < *options.count; ++frame) {
    next = std::max(next + IntervalOf(options), MonotonicNow() + IntervalOf(options) / 2);
    absl::SleepFor(absl::Nanoseconds(next - MonotonicNow()));
    ASSIGN_OR_RETURN(std::vector<Table> all, watch.Next());
    std::vector<Table> tables;
    for (const size_t index : chosen) {
      std::vector<Row>& rows = tables.emplace_back(std::move(all[index])).rows;
      if (options.rows && rows.size() > *options.rows) rows.resize(*options.rows);
    }
    const absl::Time time = absl::Now();
    std::cout << (options.json ? ToJson(tables, absl::ToUnixMillis(time) / 1e3) + '\n'
                               : ToText(tables, time));
    if (!std::cout.flush()) return absl::DataLossError("cannot write to standard output");
  }
  return absl::OkStatus();
}

absl::Status Display(const Options& options, Screen& screen, Watch& watch) {
  for (uint64_t frame = 0; !options.count || frame <= *options.count; ++frame) {
    ASSIGN_OR_RETURN(std::vector<Table> tables, watch.Next());
    screen.Show(std::move(tables));
    const Nanos wait = std::min(IntervalOf(options), frame == 0 ? kFirstInterval : kNever);
    if (!screen.AttendUntil(MonotonicNow() + wait)) break;
  }
  return absl::OkStatus();
}

// Every signal by which a user would end it leads through the screen's destructor.
void CatchEndings() {
  for (const int ending : {SIGINT, SIGTERM, SIGQUIT, SIGHUP}) {
    std::signal(ending, [](int) { interrupted = 1; });
  }
}

}  // namespace

absl::Status Run(const Options& options) {
  if (std::isnan(options.interval) || options.interval < 0.1 || options.interval > 86400) {
    return absl::InvalidArgumentError("--interval must be from 0.1 to 86400 seconds");
  }
  ASSIGN_OR_RETURN(const std::vector<size_t> chosen, FindTables(options.tables));
  RETURN_IF_ERROR(ReadDevices(options.pid).status());
  Watch watch(options.pid);
  if (options.batch || options.json || isatty(STDIN_FILENO) == 0 || isatty(STDOUT_FILENO) == 0) {
    return Print(options, chosen, watch);
  }
  CatchEndings();
  const std::unique_ptr<Screen> screen =
      Screen::Open(options.tables.empty() ? std::nullopt : std::optional(chosen.front()));
  if (screen != nullptr) return Display(options, *screen, watch);
  return absl::FailedPreconditionError(
      "TERM names no terminal that can move its cursor; set it, or use --batch");
}

}  // namespace spraynic::top
