// What is to happen in virtual time, kept in windows of a fixed length.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/btree_map.h"
#include "lib/fabric/link_queue.h"

namespace spraynic {

// Nothing that one node does can reach another in less than the delay of a link. So within a window
// that long only each node's own events need be in order, and taking them node by node keeps that
// node's state in cache. Adding and taking cost the same however many events there are.
class Calendar {
 public:
  static constexpr Nanos kLongestWindow = kMicrosecond;
  static constexpr int kItemBits = 28, kOffsetBits = 16;
  static_assert(ToTicks(kLongestWindow) <= 1 << kOffsetBits);

  // Its bits are the node, the time within the window, and the item.
  class Event {
   public:
    Event() = default;
    Event(uint64_t node, uint64_t offset, uint32_t item)
        : bits_((node << kOffsetBits | offset) << kItemBits | item) {}

    uint32_t node() const { return bits_ >> (kItemBits + kOffsetBits); }
    Ticks offset() const { return static_cast<uint16_t>(bits_ >> kItemBits); }
    uint32_t item() const { return bits_ % (1U << kItemBits); }

   private:
    uint64_t bits_;
  };

  // By node, then by nanosecond, and then in the order in which they were added.
  struct Window {
    Ticks TimeOf(Event event) const { return start + event.offset(); }

    Ticks start;
    std::span<const Event> events;
  };

  // There are fewer than 2^20 nodes.
  Calendar(Nanos window, uint32_t node_count);

  // The last nanosecond of the window that holds `time`.
  Nanos EndOfWindow(Nanos time) const { return time - time % window_ + window_ - 1; }
  // Of the first window with an event; kNever if there is none.
  Nanos next() const { return pages_.empty() ? kNever : EndOf(pages_.begin()->first); }

  void Add(Ticks time, uint32_t node, uint32_t item) {
    const int64_t number = CeilToNanos(time) / window_;
    Shortcut& shortcut = shortcuts_[number % kShortcuts];
    if (shortcut.number != number) shortcut = {number, &PageOf(number)};
    shortcut.page->emplace_back(node, time - StartOf(number), item);
  }

  // Removes the first window, which stays valid until the next call.
  Window Take();

 private:
  using Page = std::vector<Event>;
  static constexpr uint64_t kShortcuts = 256;

  struct Shortcut {
    int64_t number = -1;
    Page* page = nullptr;
  };

  // A time belongs to the nanosecond that it rounds up to.
  Ticks StartOf(int64_t number) const { return ToTicks(number * window_ - 1) + 1; }
  Nanos EndOf(int64_t number) const { return (number + 1) * window_ - 1; }
  Page& PageOf(int64_t number);
  void Sort(const Page& page);

  const Nanos window_;
  const int node_bits_;
  absl::btree_map<int64_t, std::unique_ptr<Page>> pages_;
  std::array<Shortcut, kShortcuts> shortcuts_;
  std::vector<std::unique_ptr<Page>> spare_pages_;
  Page sorted_;
  Page scratch_;
};

}  // namespace spraynic
