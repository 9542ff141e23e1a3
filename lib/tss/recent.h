// A map of bounded size, which forgets what has gone unused the longest.
#pragma once

#include <functional>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace spraynic::tss {

// Keeps at least the last `kCount` entries used, and at most twice as many. Entries go a generation
// at a time, so a hit costs one look-up and no bookkeeping. Any call may move the values.
template <typename Name, typename Value, size_t kCount>
class Recent {
 public:
  using Farewell = std::function<void(const Name&, const Value&)>;

  explicit Recent(Farewell farewell = nullptr) : farewell_(std::move(farewell)) {}

  Value* Find(const Name& name) {
    if (const auto found = young_.find(name); found != young_.end()) return &found->second;
    auto entry = old_.extract(name);
    return entry.empty() ? nullptr : &Put(name, std::move(entry.mapped()));
  }

  Value& Put(const Name& name, Value value) {
    if (young_.size() == kCount) {
      if (farewell_) {
        for (const auto& entry : old_) farewell_(entry.first, entry.second);
      }
      old_ = std::exchange(young_, {});
    }
    return young_.insert_or_assign(name, std::move(value)).first->second;
  }

 private:
  Farewell farewell_;
  absl::flat_hash_map<Name, Value> young_, old_;
};

}  // namespace spraynic::tss
