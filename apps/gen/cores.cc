#include "apps/gen/cores.h"

#include <sched.h>

#include <cerrno>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "lib/base/plain_text.h"

namespace spraynic::gen {
namespace {

// Both parsers return nothing for bad text.

std::vector<int> ParseList(absl::string_view list) {
  std::vector<int> cores;
  for (const absl::string_view range : absl::StrSplit(list, ',')) {
    const std::vector<absl::string_view> ends = absl::StrSplit(range, absl::MaxSplits('-', 1));
    int first = 0;
    int last = 0;
    if (!absl::SimpleAtoi(ends.front(), &first) || !absl::SimpleAtoi(ends.back(), &last) ||
        first > last || last >= CPU_SETSIZE) {
      return {};
    }
    for (int core = first; core <= last; ++core) cores.push_back(core);
  }
  return cores;
}

std::vector<int> ParseMask(absl::string_view text) {
  const std::string lower = PlainWord(text);
  const absl::string_view digits = absl::StripPrefix(lower, "0x");
  std::vector<int> cores;
  for (size_t core = 0; core < 4 * digits.size(); ++core) {
    int digit = 0;
    if (!absl::SimpleHexAtoi(digits.substr(digits.size() - 1 - core / 4, 1), &digit)) return {};
    if ((digit >> (core % 4) & 1) != 0) cores.push_back(static_cast<int>(core));
  }
  return cores;
}

absl::Status CheckUsable(const std::vector<int>& cores) {
  cpu_set_t usable;
  if (sched_getaffinity(0, sizeof usable, &usable) != 0) {
    return absl::ErrnoToStatus(errno, "cannot find the usable cores");
  }
  for (const int core : cores) {
    if (CPU_ISSET(core, &usable)) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("core ", core, " is not available; `taskset -cp $$` lists those that are"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<int>> EalCores(std::span<const std::string> eal_arguments) {
  std::vector<int> cores;
  for (size_t at = 0; at < eal_arguments.size(); ++at) {
    const std::string flag = eal_arguments[at].substr(0, 2);
    if (flag != "-l" && flag != "-c") continue;
    std::string value = eal_arguments[at].substr(2);
    if (value.empty() && at + 1 < eal_arguments.size()) value = eal_arguments[++at];
    cores = flag == "-l" ? ParseList(value) : ParseMask(value);
    if (cores.empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat("bad ", flag, " '", value, "': expected cores such as -l 0,2-3 or -c 0xd"));
    }
  }
  if (absl::Status usable = CheckUsable(cores); !usable.ok()) return usable;
  return cores;
}

absl::Status Pin(pid_t thread, int core) {
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(core, &only);
  if (sched_setaffinity(thread, sizeof only, &only) == 0) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, absl::StrCat("cannot run on core ", core));
}

}  // namespace spraynic::gen
