// The two queues of tag matching. A search of either costs the logarithm of its length.
#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/btree_map.h"
#include "lib/endpoint/work.h"

namespace spraynic::endpoint {

struct Outbound;

struct Posted {
  Receive receive;
  uint64_t sequence = 0;
  size_t used = 0;        // Of its buffer.
  uint32_t arrivals = 0;  // Matched with it, and not yet reported.
  bool open = true;       // Whether it takes another message.
  bool queued = false;
};

// A send, from its first packet until it has been reported.
struct Arrival {
  Header header;
  uint64_t sequence = 0;

  Posted* posted = nullptr;  // Once it is matched.
  size_t offset = 0;
  uint32_t kept = 0;

  std::unique_ptr<uint8_t[]> copy;  // The data of an unexpected message, unless it is deferred.
  Outbound* ask = nullptr;  // Of a deferred one, until it is matched or its sender has given up.
  size_t charge = 0;
  uint32_t spare_charge = 0;
  bool tagged = false;
  bool queued = false;
  std::optional<ReturnCode> outcome;  // Once no more of it will come.
};

// The shape of a selector. Programs use few: MPI has one for each mix of wildcards. Selectors of
// one shape match exactly, once the bits that they ignore are cleared.
struct Pattern {
  struct Key {
    friend auto operator<=>(const Key&, const Key&) = default;
    bool SameClass(const Key& other) const {
      return tag == other.tag && ignore == other.ignore && source == other.source;
    }

    uint64_t tag;
    uint64_t ignore;
    Identity source;
    uint64_t sequence;
  };

  static Pattern Of(const Selector& selector) {
    return {selector.ignore, selector.source != Identity()};
  }
  static Key KeyOf(const Selector& selector, uint64_t sequence = 0) {
    return {selector.tag & ~selector.ignore, selector.ignore, selector.source, sequence};
  }
  Key KeyOf(const Header& header, uint64_t sequence = 0) const {
    return {header.tag & ~ignore, ignore, directed ? header.source.identity() : Identity(),
            sequence};
  }
  friend bool operator==(const Pattern&, const Pattern&) = default;

  uint64_t ignore;
  bool directed;
};

class PostedQueue {
 public:
  void Add(Posted& posted);
  void Remove(Posted& posted);
  // Each gives the oldest, or null.
  Posted* Find(const Header& header) const;
  Posted* FindByContext(const void* context) const;

 private:
  struct Shape {
    Pattern pattern;
    size_t receives;
  };

  std::vector<Shape>::iterator ShapeOf(const Posted& posted);

  std::vector<Shape> shapes_;
  absl::btree_map<Pattern::Key, Posted*> index_;
  uint64_t sequence_ = 0;
};

// A long queue is indexed for each pattern that searches it, until it is empty again.
class UnexpectedQueue {
 public:
  void Add(Arrival& arrival);
  void Remove(Arrival& arrival);
  // The oldest, or null.
  Arrival* Find(const Selector& selector);

 private:
  static constexpr size_t kLongestScan = 8;
  static constexpr size_t kMostPatterns = 8;  // Bounds the memory. Further ones have to scan.

  bool EnsureIndexed(const Pattern& pattern);

  absl::btree_map<uint64_t, Arrival*> in_order_;
  std::vector<Pattern> patterns_;
  absl::btree_map<Pattern::Key, Arrival*> index_;
  uint64_t sequence_ = 0;
};

}  // namespace spraynic::endpoint
