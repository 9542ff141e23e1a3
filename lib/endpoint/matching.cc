#include "lib/endpoint/matching.h"

#include <algorithm>

namespace spraynic::endpoint {
namespace {

template <typename T>
T* OldestOfClass(const absl::btree_map<Pattern::Key, T*>& index, const Pattern::Key& key) {
  const auto found = index.lower_bound(key);
  return found != index.end() && found->first.SameClass(key) ? found->second : nullptr;
}

Posted* Older(Posted* a, Posted* b) {
  return a == nullptr || (b != nullptr && b->sequence < a->sequence) ? b : a;
}

}  // namespace

std::vector<PostedQueue::Shape>::iterator PostedQueue::ShapeOf(const Posted& posted) {
  return std::ranges::find(shapes_, Pattern::Of(posted.receive.selector), &Shape::pattern);
}

void PostedQueue::Add(Posted& posted) {
  posted.sequence = sequence_++;
  posted.queued = true;
  index_.emplace(Pattern::KeyOf(posted.receive.selector, posted.sequence), &posted);
  if (const auto shape = ShapeOf(posted); shape != shapes_.end()) {
    ++shape->receives;
  } else {
    shapes_.push_back({Pattern::Of(posted.receive.selector), 1});
  }
}

void PostedQueue::Remove(Posted& posted) {
  posted.queued = false;
  index_.erase(Pattern::KeyOf(posted.receive.selector, posted.sequence));
  if (const auto shape = ShapeOf(posted); --shape->receives == 0) shapes_.erase(shape);
}

Posted* PostedQueue::Find(const Header& header) const {
  Posted* oldest = nullptr;
  for (const Shape& shape : shapes_) {
    oldest = Older(oldest, OldestOfClass(index_, shape.pattern.KeyOf(header)));
  }
  return oldest;
}

Posted* PostedQueue::FindByContext(const void* context) const {
  Posted* oldest = nullptr;
  for (const auto& [key, posted] : index_) {
    if (posted->receive.label.context == context) oldest = Older(oldest, posted);
  }
  return oldest;
}

void UnexpectedQueue::Add(Arrival& arrival) {
  arrival.sequence = sequence_++;
  arrival.queued = true;
  in_order_.emplace_hint(in_order_.end(), arrival.sequence, &arrival);
  for (const Pattern& pattern : patterns_) {
    index_.emplace(pattern.KeyOf(arrival.header, arrival.sequence), &arrival);
  }
}

void UnexpectedQueue::Remove(Arrival& arrival) {
  arrival.queued = false;
  in_order_.erase(arrival.sequence);
  for (const Pattern& pattern : patterns_) {
    index_.erase(pattern.KeyOf(arrival.header, arrival.sequence));
  }
  if (in_order_.empty()) patterns_.clear();
}

bool UnexpectedQueue::EnsureIndexed(const Pattern& pattern) {
  if (std::ranges::find(patterns_, pattern) != patterns_.end()) return true;
  if (in_order_.size() <= kLongestScan || patterns_.size() == kMostPatterns) return false;
  patterns_.push_back(pattern);
  for (const auto& [sequence, arrival] : in_order_) {
    index_.emplace(pattern.KeyOf(arrival->header, sequence), arrival);
  }
  return true;
}

Arrival* UnexpectedQueue::Find(const Selector& selector) {
  const Pattern pattern = Pattern::Of(selector);
  const Pattern::Key wanted = Pattern::KeyOf(selector);
  if (EnsureIndexed(pattern)) return OldestOfClass(index_, wanted);
  for (const auto& [sequence, arrival] : in_order_) {
    if (pattern.KeyOf(arrival->header).SameClass(wanted)) return arrival;
  }
  return nullptr;
}

}  // namespace spraynic::endpoint
