#include "apps/sim/progress_bar.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "absl/strings/str_format.h"
#include "lib/base/clock.h"

namespace spraynic::sim {
namespace {

constexpr Nanos kDrawingInterval = 100 * kMillisecond;
constexpr size_t kBarWidth = 24;
constexpr char kClearLine[] = "\r\x1b[K";

// A line that wrapped could not be drawn over.
size_t UsableColumns() {
  winsize size{};
  const bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  return (known ? size.ws_col : 80) - 1;
}

}  // namespace

ProgressBar::ProgressBar(size_t run, size_t run_count)
    : prefix_(run_count > 1 ? absl::StrFormat("Run %d of %d ", run + 1, run_count) : ""),
      started_(MonotonicNow()),
      next_drawing_(isatty(STDERR_FILENO) != 0 ? started_ : kNever) {}

ProgressBar::~ProgressBar() {
  if (drawn_) std::cerr << kClearLine;
}

void ProgressBar::Show(const Progress& progress) {
  const Nanos now = MonotonicNow();
  if (now < next_drawing_) return;
  next_drawing_ = now + kDrawingInterval;
  drawn_ = true;
  const double done = static_cast<double>(progress.delivered_bytes) /
                      static_cast<double>(std::max<uint64_t>(progress.total_bytes, 1));
  std::string bar(static_cast<size_t>(done * kBarWidth), '#');
  bar.resize(kBarWidth, '-');
  const std::string line =
      absl::StrFormat("%s[%s] %3d%%  %d us in %d s", prefix_, bar, static_cast<int>(100 * done),
                      progress.now / kMicrosecond, (now - started_) / kSecond);
  std::cerr << kClearLine + line.substr(0, UsableColumns());
}

}  // namespace spraynic::sim
