// An RC QP on UET, from the moment it has a peer.
#pragma once

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "lib/transport/connection.h"
#include "lib/transport/verbs_rules.h"
#include "lib/uet/path_control.h"
#include "lib/uet/qp_flow.h"
#include "lib/uet/qp_resource.h"

namespace spraynic::uet {

// It sends nothing itself, and has no timer: its packets go on PDCs that all QPs to the peer share.
class Connection final : public spraynic::Connection {
 public:
  // For a QP with the attributes that it has on becoming ready to receive.
  static absl::StatusOr<std::unique_ptr<Connection>> Open(Engine& engine, WorkQueues& queues);

  Connection(Engine& engine, WorkQueues& queues);
  ~Connection() override { engine_.directory().Remove(resource_); }

  void StartSending() override;
  void Stop() override;
  void TakeLeave() override;
  bool OnRequests() override {
    if (flow_) flow_->Wake();
    return false;
  }
  Nanos deadline() const override { return kNever; }
  void OnTimer(Nanos /*now*/) override {}

  ConnectionStatus Status() const override;
  std::optional<SprayedPaths> Paths() const override;
  void KeepPaths() override;
  bool SetDenied(Ev ev, bool denied) override { return control_->SetDenied(ev, denied); }
  std::unique_ptr<PathProbe> Probe(Ev ev, Nanos now) override {
    return StartProbe(engine_, flow_->spec(), ev, now);
  }

  // The PDC that it last sent on. Null if that has closed, or if it cannot send.
  Pdc* pdc() const { return flow_ ? flow_->pdc() : nullptr; }

 private:
  IpAddress peer() const { return PeerOf(queues_.attributes); }

  Engine& engine_;
  WorkQueues& queues_;
  QpResource resource_;
  std::optional<QpFlow> flow_;
  std::unique_ptr<PathControl> control_;
};

}  // namespace spraynic::uet
