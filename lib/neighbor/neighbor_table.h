// One Ethernet port's dealings with its neighbours: it finds their MAC addresses, and answers
// their questions and pings. It does no I/O and needs no timer, since it asks only when consulted.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "lib/base/nanos.h"
#include "lib/neighbor/messages.h"

namespace spraynic::neighbor {

class NeighborTable {
 public:
  struct Config {
    MacAddress mac{};
    std::vector<IpAddress> addresses;  // Questions come from the first of their family.
    // Those of `addresses` that another stack has too, and whose pings are left to it.
    std::vector<IpAddress> shared;
    // If given, the further addresses whose questions it answers.
    std::function<bool(const IpAddress&)> proxies_for;
    // A router says that it is one, and has a link-local address too (RFC 4861 §7.2.4, §8).
    bool is_router = false;
  };
  using Handle = uint32_t;

  // How long a neighbour that is there may take to answer.
  static constexpr Nanos kPatience = 250 * kMillisecond;

  explicit NeighborTable(Config config) : config_(std::move(config)) {}

  // The same address gives the same handle, until that is forgotten. Handles count up from 0.
  Handle Track(const IpAddress& address);
  // A neighbour that is never asked.
  Handle Pin(const MacAddress& mac);
  size_t size() const { return entries_.size(); }
  void ForgetFrom(Handle first);

  // Null while unknown. Asks if an answer is missing or old, at a bounded rate, and forgets a
  // neighbour that has stopped answering.
  const MacAddress* Resolve(Handle neighbor, Nanos now) {
    Entry& entry = entries_[neighbor];
    if (now >= entry.ask_at) [[unlikely]]
      Ask(entry, now);
    return entry.source == Source::kNone ? nullptr : &entry.mac;
  }
  // Whether an unknown neighbour has been asked for less than kPatience.
  bool Awaited(Handle neighbor, Nanos now) const {
    return now - entries_[neighbor].asking_since < kPatience;
  }
  // The neighbour may have moved: forgets a hint, and asks again soon.
  void Doubt(Handle neighbor);

  // A guess, as from the source of a data frame. It serves until the neighbour answers.
  void Hint(const Binding& binding);
  // Whether a hint could be of use.
  bool has_unknown() const { return unknown_ != 0; }

  // Take a frame that IsControl. Learn only listens.
  void Receive(Bytes frame, Nanos now);
  void Learn(Bytes frame, Nanos now);

  // Announces the addresses, and doubts every neighbour.
  void OnLinkUp();

  // The frames to send, which any call above may have added to.
  bool has_output() const { return !output_.empty(); }
  std::vector<Frame> TakeOutput() { return std::exchange(output_, {}); }

  // Another station that has claimed one of the addresses.
  std::optional<Binding> TakeRival() { return std::exchange(rival_, std::nullopt); }

 private:
  enum class Source : uint8_t { kNone, kHint, kAnswer, kPinned };

  struct Entry {
    IpAddress address;
    MacAddress mac{};
    Source source = Source::kNone;
    Nanos ask_at = 0;
    Nanos asked_at = -kNever / 2;
    Nanos asking_since = 0;
    uint32_t unanswered = 0;  // Questions since its last answer.
    Nanos unanswered_since = 0;
  };

  void Ask(Entry& entry, Nanos now);
  void Set(Entry& entry, Source source, const MacAddress& mac);
  void Note(const Message& message, Nanos now);
  void AnswerIfOurs(const IpAddress& wanted, const Binding& asker);
  Role role() const { return config_.is_router ? Role::kRouter : Role::kHost; }
  IpAddress SourceFor(const IpAddress& wanted) const;

  Config config_;
  std::vector<Entry> entries_;
  absl::flat_hash_map<IpAddress, Handle> tracked_;
  absl::flat_hash_map<MacAddress, Handle> pinned_;
  size_t unknown_ = 0;
  std::vector<Frame> output_;
  std::optional<Binding> rival_;
};

}  // namespace spraynic::neighbor
