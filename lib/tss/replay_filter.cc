#include "lib/tss/replay_filter.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace spraynic::tss {

ReplayWindow& ReplayFilter::Reopen(const Sender& sender) {
  const auto mark = marks_.extract(sender);
  return windows_.Put(sender, ReplayWindow(mark.empty() ? 0 : mark.mapped().next));
}

void ReplayFilter::Mark(const Sender& sender, uint64_t next) {
  if (marks_.size() == kMostMarks) ForgetSome();
  marks_[sender] = {next, ++marks_made_};
}

// Keeps the newest mark of every address, then the second newest of each, and so on. So one who
// makes up senders can displace no more of another address's marks than it keeps of its own.
void ReplayFilter::ForgetSome() {
  struct Ranked {
    uint64_t serial;
    uint64_t newer_of_its_address;
    decltype(marks_)::iterator mark;
  };
  std::vector<Ranked> all;
  all.reserve(marks_.size());
  for (auto mark = marks_.begin(); mark != marks_.end(); ++mark) {
    all.push_back({mark->second.serial, 0, mark});
  }
  std::ranges::sort(all, std::greater(), &Ranked::serial);
  absl::flat_hash_map<IpAddress, uint64_t> seen;
  for (Ranked& each : all) each.newer_of_its_address = seen[each.mark->first.address]++;
  std::ranges::sort(
      all, {}, [](const Ranked& it) { return std::pair(it.newer_of_its_address, ~it.serial); });
  for (size_t i = kMarks; i < all.size(); ++i) marks_.erase(all[i].mark);
}

}  // namespace spraynic::tss
