#include "lib/transport/timer_heap.h"

#include <algorithm>
#include <utility>

namespace spraynic {

TimerHeap::Id TimerHeap::Take() {
  if (free_.empty()) {
    places_.push_back(kStopped);
    return places_.size() - 1;
  }
  const Id id = free_.back();
  free_.pop_back();
  return id;
}

void TimerHeap::Set(Id id, Nanos at) {
  const uint32_t place = std::exchange(places_[id], kStopped);
  if (at != kNever) {
    if (place == kStopped) heap_.emplace_back();
    return Sift({at, id}, place == kStopped ? heap_.size() - 1 : place);
  }
  if (place == kStopped) return;
  const Timer last = heap_.back();
  heap_.pop_back();
  if (place != heap_.size()) Sift(last, place);
}

void TimerHeap::Sift(Timer timer, uint32_t place) {
  while (place != 0 && timer < heap_[(place - 1) / kChildren]) {
    const uint32_t parent = (place - 1) / kChildren;
    Put(heap_[parent], std::exchange(place, parent));
  }
  const uint32_t size = heap_.size();
  for (uint32_t child = 0; (child = place * kChildren + 1) < size;) {
    uint32_t least = child;
    for (const uint32_t end = std::min(child + kChildren, size); ++child != end;) {
      least = heap_[child] < heap_[least] ? child : least;
    }
    if (timer < heap_[least]) break;
    Put(heap_[least], std::exchange(place, least));
  }
  Put(timer, place);
}

}  // namespace spraynic
