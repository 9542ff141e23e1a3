// A program's hand on the paths to a peer: keeping them, denying them and probing them.
#pragma once

#include <memory>

#include "lib/transport/connection_status.h"
#include "lib/uet/flow.h"

namespace spraynic::uet {

// A peer and its paths are forgotten with its last PDC, unless one of these lives. Denials hold for
// all traffic to the peer, and end with the last of these.
class PathControl {
 public:
  PathControl(Engine& engine, const Flow::Spec& spec);
  PathControl(const PathControl&) = delete;
  PathControl& operator=(const PathControl&) = delete;
  ~PathControl();

  Peer& peer() const { return peer_; }
  SprayedPaths paths() const;
  // False, with no change, if that would leave no EV allowed.
  bool SetDenied(Ev ev, bool denied);

 private:
  Engine& engine_;
  Peer& peer_;
};

std::unique_ptr<PathProbe> StartProbe(Engine& engine, const Flow::Spec& spec, Ev ev, Nanos now);

}  // namespace spraynic::uet
