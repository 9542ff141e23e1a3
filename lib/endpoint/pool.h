// Records that are taken and given back for every message.
#pragma once

#include <deque>
#include <vector>

namespace spraynic::endpoint {

// Owns its records, which never move. One that is taken again still holds what it held.
template <typename T>
class Pool {
 public:
  size_t in_use() const { return records_.size() - free_.size(); }

  T& Take() {
    if (free_.empty()) return records_.emplace_back();
    T& record = *free_.back();
    free_.pop_back();
    return record;
  }
  void Give(T& record) { free_.push_back(&record); }

 private:
  std::deque<T> records_;
  std::vector<T*> free_;
};

}  // namespace spraynic::endpoint
