// The connection manager of one process. It does no I/O: datagrams and the time go in, and
// messages, events and the next deadline come out.
#pragma once

#include <cstdint>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "lib/base/random.h"
#include "lib/cm/connection.h"

namespace spraynic::cm {

enum class Admission : uint8_t {
  kTaken,
  kBacklogFull,
  kNotYet,      // Leave it to the peer to ask again.
  kNoListener,  // In this process.
  kClosed,      // On the whole host.
  kWrongTransport,
  kWrongMtu,
};

// What an agent needs of its surroundings. No method may call back.
class Owner : public Output {
 public:
  // A new REQ or SIDR_REQ. If it is taken, `id` names its connection until Release.
  virtual Admission Admit(ConnectionId id, const IpAddress& peer, const CmMessage& request) = 0;
  // False if other agents receive the same datagrams, and may know what this one does not.
  virtual bool AloneOnHost() = 0;
  // True only if the process with that GUID is known to have ended.
  virtual bool HasEnded(uint64_t guid) = 0;
};

// A peer is taken for dead when two looks in a row find it so, which lets its last words arrive.
inline constexpr Nanos kPeerCheckInterval = 250 * kMillisecond;

class Agent {
 public:
  struct Counters {
    uint64_t received = 0;
    uint64_t malformed = 0;
    uint64_t unmatched = 0;
    uint64_t timers_expired = 0;
  };

  // `guid` differs from every other agent's, and also seeds the communication IDs.
  Agent(Owner& owner, uint64_t guid) : owner_(owner), guid_(guid), random_(guid) {}

  // `peer_guid` is 0 if unknown.
  ConnectionId Connect(const IpAddress& peer, uint64_t peer_guid, const CmMessage& request,
                       Nanos now);

  // Gives the result of `step(connection)`. The ID must not have been released.
  template <typename Step>
  auto With(ConnectionId id, Step step) {
    Connection& connection = connections_.at(id);
    timers_.erase({connection.deadline(), id});
    const absl::Cleanup refile = [&] { Refile(connection); };
    return step(connection);
  }

  void Receive(const IpAddress& source, Bytes mad, Nanos now);
  void Expire(Nanos now);
  Nanos deadline() const;

  // Whether a DREQ is still being repeated.
  bool Disconnecting() const;
  size_t size() const { return connections_.size(); }
  const Counters& counters() const { return counters_; }

 private:
  using RemoteKey = std::pair<IpAddress, uint32_t>;

  ConnectionId UnusedId();
  void Add(const Connection& connection, Nanos now);
  void Refile(const Connection& connection);
  ConnectionId Match(const IpAddress& source, const CmMessage& message) const;
  void OnRequest(const IpAddress& source, const CmMessage& request, Nanos now);
  void CheckPeers(Nanos now);

  Owner& owner_;
  const uint64_t guid_;
  Random random_;
  absl::node_hash_map<ConnectionId, Connection> connections_;
  absl::flat_hash_map<RemoteKey, ConnectionId> requests_;  // The passive connections.
  absl::btree_set<std::pair<Nanos, ConnectionId>> timers_;
  Nanos check_peers_at_ = kNever;
  absl::flat_hash_map<uint64_t, bool> ended_;  // By GUID, at the last look.
  Counters counters_;
};

}  // namespace spraynic::cm
