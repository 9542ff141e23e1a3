#include "lib/neighbor/neighbor_table.h"

#include <algorithm>

namespace spraynic::neighbor {
namespace {

// Unanswered questions start quickly, since RDMA timers are short, and slow to RFC 1122's rate.
constexpr Nanos kFirstInterval = 50 * kMillisecond;
constexpr Nanos kLastInterval = kSecond;
// RFC 4861's REACHABLE_TIME. An old answer is used while a new one is sought.
constexpr Nanos kAnswerLife = 30 * kSecond;
// It is given up as in §7.3.3, when this many questions in this long have drawn no other.
constexpr uint32_t kLastQuestion = 3;
constexpr Nanos kLongestSilence = 3 * kSecond;

bool Has(const std::vector<IpAddress>& addresses, const IpAddress& address) {
  return std::ranges::count(addresses, address) != 0;
}

}  // namespace

NeighborTable::Handle NeighborTable::Track(const IpAddress& address) {
  const auto [found, is_new] = tracked_.try_emplace(address, entries_.size());
  if (is_new) {
    entries_.push_back({.address = address});
    ++unknown_;
  }
  return found->second;
}

NeighborTable::Handle NeighborTable::Pin(const MacAddress& mac) {
  const auto [found, is_new] = pinned_.try_emplace(mac, entries_.size());
  if (is_new) entries_.push_back({.mac = mac, .source = Source::kPinned, .ask_at = kNever});
  return found->second;
}

void NeighborTable::ForgetFrom(Handle first) {
  for (; entries_.size() > first; entries_.pop_back()) {
    const Entry& entry = entries_.back();
    if (entry.source == Source::kNone) --unknown_;
    entry.source == Source::kPinned ? pinned_.erase(entry.mac) : tracked_.erase(entry.address);
  }
}

void NeighborTable::Doubt(Handle neighbor) {
  Entry& entry = entries_[neighbor];
  if (entry.source == Source::kPinned) return;
  if (entry.source == Source::kHint) Set(entry, Source::kNone, {});
  entry.ask_at = std::min(entry.ask_at, entry.asked_at + kLastInterval);
}

void NeighborTable::Hint(const Binding& binding) {
  const auto found = tracked_.find(binding.address);
  if (found == tracked_.end() || IsGroupMac(binding.mac)) return;
  Entry& entry = entries_[found->second];
  if (entry.source != Source::kAnswer) Set(entry, Source::kHint, binding.mac);
}

void NeighborTable::Receive(Bytes frame, Nanos now) {
  if (const std::optional<Message> message = ReadMessage(frame)) {
    if (message->sender.mac == config_.mac) return;
    Note(*message, now);
    if (Has(config_.addresses, message->sender.address)) {
      rival_ = message->sender;
    } else if (message->wanted) {
      AnswerIfOurs(*message->wanted, message->sender);
    }
  } else if (const std::optional<IpAddress> pinged = PingedAddress(frame);
             pinged && Has(config_.addresses, *pinged) && !Has(config_.shared, *pinged)) {
    output_.push_back(PingReply(frame, config_.mac));
  }
}

void NeighborTable::Learn(Bytes frame, Nanos now) {
  if (const std::optional<Message> message = ReadMessage(frame)) Note(*message, now);
}

void NeighborTable::OnLinkUp() {
  for (const IpAddress& address : config_.addresses) {
    output_.push_back(Announcement({address, config_.mac}, role()));
  }
  for (const auto& [address, handle] : tracked_) {
    entries_[handle].asked_at = Entry().asked_at;
    Doubt(handle);
  }
}

void NeighborTable::Ask(Entry& entry, Nanos now) {
  if (entry.source == Source::kAnswer) {
    if (entry.unanswered++ == 0) entry.unanswered_since = now;
    if (entry.unanswered > kLastQuestion && now - entry.unanswered_since >= kLongestSilence) {
      Set(entry, Source::kNone, {});
    }
  }
  if (now - entry.asked_at > 2 * kLastInterval) entry.asking_since = now;
  entry.asked_at = now;
  entry.ask_at = now + std::clamp(now - entry.asking_since, kFirstInterval, kLastInterval);
  output_.push_back(Question({SourceFor(entry.address), config_.mac}, entry.address));
}

void NeighborTable::Set(Entry& entry, Source source, const MacAddress& mac) {
  if (entry.source == Source::kNone) --unknown_;
  if (source == Source::kNone) ++unknown_;
  entry.source = source;
  entry.mac = mac;
}

// Only neighbours that are tracked are kept, so no traffic can make the table grow.
void NeighborTable::Note(const Message& message, Nanos now) {
  const Binding& sender = message.sender;
  const auto found = tracked_.find(sender.address);
  if (found == tracked_.end()) return;
  Entry& entry = entries_[found->second];
  if (entry.source == Source::kAnswer && !message.overrides && sender.mac != entry.mac) return;
  Set(entry, Source::kAnswer, sender.mac);
  entry.unanswered = 0;
  entry.ask_at = now + kAnswerLife;
}

void NeighborTable::AnswerIfOurs(const IpAddress& wanted, const Binding& asker) {
  const bool own = Has(config_.addresses, wanted) ||
                   (config_.is_router && wanted == LinkLocalAddress(config_.mac));
  if (own || (config_.proxies_for && config_.proxies_for(wanted))) {
    output_.push_back(Answer({wanted, config_.mac}, asker, own ? role() : Role::kProxy));
  }
}

// A next hop need not be of the family of the packets that it forwards.
IpAddress NeighborTable::SourceFor(const IpAddress& wanted) const {
  const auto found = std::ranges::find(config_.addresses, wanted.is_v4(), &IpAddress::is_v4);
  if (found != config_.addresses.end()) return *found;
  return wanted.is_v4() ? IpAddress::FromV4(0) : LinkLocalAddress(config_.mac);
}

}  // namespace spraynic::neighbor
