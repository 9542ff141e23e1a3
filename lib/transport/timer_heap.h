// Deadlines that are often moved, of which the first is wanted.
#pragma once

#include <cstdint>
#include <vector>

#include "lib/base/nanos.h"

namespace spraynic {

// Moving one touches only two compact arrays, and never the owners of the others, which with
// thousands of QPs would each be a cache miss. Equal deadlines come in the order of their ids.
class TimerHeap {
 public:
  // Ids are small numbers, and those that are given back are used again.
  using Id = uint32_t;

  // A new timer is not running. One that is given back must not be.
  Id Take();
  void GiveBack(Id id) { free_.push_back(id); }

  // kNever stops it.
  void Set(Id id, Nanos at);

  size_t running() const { return heap_.size(); }
  Nanos deadline() const { return heap_.empty() ? kNever : heap_.front().at; }
  // One must be running.
  Id first() const { return heap_.front().id; }

 private:
  static constexpr uint32_t kStopped = UINT32_MAX;
  static constexpr uint32_t kChildren = 4;

  struct Timer {
    // Without branches, which would be taken at random.
    bool operator<(const Timer& other) const { return at < other.at + Nanos{id < other.id}; }

    Nanos at;
    Id id;
  };

  void Put(Timer timer, uint32_t place) {
    heap_[place] = timer;
    places_[timer.id] = place;
  }
  // Puts `timer` in the heap, which has a hole at `place`.
  void Sift(Timer timer, uint32_t place);

  std::vector<Timer> heap_;
  std::vector<uint32_t> places_;  // In the heap, by id.
  std::vector<Id> free_;
};

}  // namespace spraynic
