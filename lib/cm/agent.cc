#include "lib/cm/agent.h"

#include <algorithm>
#include <vector>

namespace spraynic::cm {
namespace {

using Kind = CmMessage::Kind;
using Reason = CmMessage::Reason;

bool IsRequest(const CmMessage& message) {
  return message.kind == Kind::kReq || message.kind == Kind::kSidrReq;
}

}  // namespace

ConnectionId Agent::Connect(const IpAddress& peer, uint64_t peer_guid, const CmMessage& request,
                            Nanos now) {
  const ConnectionId id = UnusedId();
  Add(Connection::Active(owner_, {id, guid_, peer, peer_guid}, request, now), now);
  return id;
}

// Random, so that agents on one host, and those before them, do not use the same.
ConnectionId Agent::UnusedId() {
  ConnectionId id = 0;
  while (id == 0 || connections_.contains(id)) id = random_.Next();
  return id;
}

void Agent::Add(const Connection& connection, Nanos now) {
  Refile(connections_.emplace(connection.ends().id, connection).first->second);
  check_peers_at_ = std::min(check_peers_at_, now + kPeerCheckInterval);
}

void Agent::Refile(const Connection& connection) {
  const ConnectionId id = connection.ends().id;
  if (connection.deadline() != kNever) timers_.emplace(connection.deadline(), id);
  if (!connection.finished()) return;
  const auto request = requests_.find({connection.ends().peer, connection.remote_id()});
  if (request != requests_.end() && request->second == id) requests_.erase(request);
  connections_.erase(id);
}

void Agent::Receive(const IpAddress& source, Bytes mad, Nanos now) {
  ++counters_.received;
  const std::optional<CmMessage> message = CmMessage::Parse(mad);
  if (!message) {
    ++counters_.malformed;
  } else if (const ConnectionId id = Match(source, *message); id != 0) {
    With(id, [&](Connection& connection) { connection.Receive(*message, now); });
  } else if (IsRequest(*message)) {
    OnRequest(source, *message, now);
  } else {
    ++counters_.unmatched;
    if (message->kind == Kind::kDreq && owner_.AloneOnHost()) {
      owner_.Send(source, AnswerTo(*message, Kind::kDrep));
    }
  }
}

// A request, and the REJ that withdraws one, can give only the sender's ID.
ConnectionId Agent::Match(const IpAddress& source, const CmMessage& message) const {
  if (IsRequest(message) || (message.kind == Kind::kRej && message.remote_id == 0)) {
    const auto found = requests_.find({source, message.local_id});
    return found == requests_.end() ? 0 : found->second;
  }
  const auto found = connections_.find(message.remote_id);
  return found != connections_.end() && found->second.ends().peer == source ? found->first : 0;
}

void Agent::OnRequest(const IpAddress& source, const CmMessage& request, Nanos now) {
  const ConnectionId id = UnusedId();
  switch (owner_.Admit(id, source, request)) {
    case Admission::kTaken:
      requests_.emplace(RemoteKey(source, request.local_id), id);
      return Add(Connection::Passive(owner_, {id, guid_, source, request.guid}, request), now);
    case Admission::kBacklogFull:
      if (request.kind == Kind::kReq) owner_.Send(source, PleaseWait(request));
      return;
    case Admission::kNotYet:
      return;
    case Admission::kNoListener:
      ++counters_.unmatched;
      if (!owner_.AloneOnHost()) return;
      [[fallthrough]];
    case Admission::kClosed:
      return owner_.Send(source, RefusalOf(request, Reason::kInvalidServiceId));
    case Admission::kWrongTransport:
      return owner_.Send(source, RefusalOf(request, Reason::kInvalidTransport));
    case Admission::kWrongMtu:
      return owner_.Send(source, RefusalOf(request, Reason::kInvalidMtu));
  }
}

void Agent::Expire(Nanos now) {
  while (!timers_.empty() && timers_.begin()->first <= now) {
    ++counters_.timers_expired;
    With(timers_.begin()->second, [&](Connection& connection) { connection.Expire(now); });
  }
  if (now >= check_peers_at_) CheckPeers(now);
}

void Agent::CheckPeers(Nanos now) {
  absl::flat_hash_map<uint64_t, bool> ended;
  std::vector<ConnectionId> bereft;
  for (const auto& [id, connection] : connections_) {
    const uint64_t guid = connection.ends().peer_guid;
    if (guid == 0 || connection.state() >= Connection::State::kDisconnectReceived) continue;
    const auto [look, is_new] = ended.try_emplace(guid);
    if (is_new) look->second = owner_.HasEnded(guid);
    if (look->second && ended_[guid]) bereft.push_back(id);
  }
  for (const ConnectionId id : bereft) {
    With(id, [&](Connection& connection) { connection.OnPeerGone(now); });
  }
  ended_ = std::move(ended);
  check_peers_at_ = connections_.empty() ? kNever : now + kPeerCheckInterval;
}

Nanos Agent::deadline() const {
  return std::min(check_peers_at_, timers_.empty() ? kNever : timers_.begin()->first);
}

bool Agent::Disconnecting() const {
  return std::ranges::any_of(connections_, [](const auto& entry) {
    return entry.second.state() == Connection::State::kDisconnectSent;
  });
}

}  // namespace spraynic::cm
