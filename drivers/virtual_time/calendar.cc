#include "drivers/virtual_time/calendar.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

namespace spraynic {
namespace {

using Event = Calendar::Event;

constexpr size_t kFewEvents = 64;
constexpr int kDigitBits = 10;

uint32_t NanosecondOf(Event event) { return event.offset() / kTicksPerNano; }

// One stable pass of a radix sort.
template <typename Digit>
void Distribute(std::span<const Event> from, std::vector<Event>& to, Digit digit) {
  std::array<uint32_t, 1 << kDigitBits> places{};
  for (const Event event : from) ++places[digit(event)];
  std::exclusive_scan(places.begin(), places.end(), places.begin(), 0U);
  to.resize(from.size());
  for (const Event event : from) to[places[digit(event)]++] = event;
}

}  // namespace

Calendar::Calendar(Nanos window, uint32_t node_count)
    : window_(window), node_bits_(std::bit_width(node_count - 1)) {}

Calendar::Page& Calendar::PageOf(int64_t number) {
  std::unique_ptr<Page>& page = pages_[number];
  if (page != nullptr) return *page;
  if (spare_pages_.empty()) spare_pages_.push_back(std::make_unique<Page>());
  page = std::move(spare_pages_.back());
  spare_pages_.pop_back();
  return *page;
}

Calendar::Window Calendar::Take() {
  const int64_t number = pages_.begin()->first;
  Page& page = *spare_pages_.emplace_back(std::move(pages_.begin()->second));
  pages_.erase(pages_.begin());
  if (Shortcut& shortcut = shortcuts_[number % kShortcuts]; shortcut.number == number)
    shortcut = {};
  Sort(page);
  // A page that has been a busy window's would be wasted on one of the many with a timer or two.
  page.clear();
  if (page.capacity() > kFewEvents) page.shrink_to_fit();
  return {StartOf(number), sorted_};
}

void Calendar::Sort(const Page& page) {
  if (page.size() <= kFewEvents) {
    const auto key = [](Event event) { return event.node() << kDigitBits | NanosecondOf(event); };
    sorted_.clear();
    for (const Event event : page) {
      sorted_.insert(std::ranges::upper_bound(sorted_, key(event), {}, key), event);
    }
    return;
  }
  Distribute(page, sorted_, NanosecondOf);
  for (int shift = 0; shift < node_bits_; shift += kDigitBits) {
    sorted_.swap(scratch_);
    Distribute(scratch_, sorted_,
               [shift](Event event) { return (event.node() >> shift) % (1U << kDigitBits); });
  }
}

}  // namespace spraynic
