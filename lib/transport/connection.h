// What a NIC asks of the transport of one QP. Packets come in through each transport's own method.
#pragma once

#include <memory>
#include <optional>

#include "lib/transport/connection_status.h"
#include "lib/transport/ev_set.h"
#include "lib/transport/task.h"

namespace spraynic {

// Made when the QP becomes ready to receive. It reads the QP's attributes, and reports trouble,
// through its WorkQueues.
class Connection : public Task {
 public:
  // The QP has become ready to send.
  virtual void StartSending() = 0;
  // It has entered the error state: nothing more is sent, placed or completed.
  virtual void Stop() = 0;
  // It is about to be destroyed.
  virtual void TakeLeave() {}
  // It may have a request that it could not begin before. Not called while queued(). False if some
  // other task sends for it, so that this one need not be scheduled.
  virtual bool OnRequests() { return true; }

  // These two change nothing. A QP has paths only if it sprays, and only while it can send.
  virtual ConnectionStatus Status() const { return {}; }
  virtual std::optional<SprayedPaths> Paths() const { return std::nullopt; }
  // If its transport forgets the paths of an idle QP, it keeps them from now on.
  virtual void KeepPaths() {}
  // For an EV of the kept paths. False, with no change, if that would leave none allowed.
  virtual bool SetDenied(Ev /*ev*/, bool /*denied*/) { return false; }
  virtual std::unique_ptr<PathProbe> Probe(Ev /*ev*/, Nanos /*now*/) { return nullptr; }
};

}  // namespace spraynic
