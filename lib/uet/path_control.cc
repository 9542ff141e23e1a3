#include "lib/uet/path_control.h"

#include <algorithm>
#include <utility>

namespace spraynic::uet {
namespace {

// A probe cannot open a PDC. So if none is open, a message that does nothing goes first.
class Probe final : public PathProbe, private Flow {
 public:
  Probe(Engine& engine, const Spec& spec, Ev ev, Nanos now)
      : Flow(engine, spec), control_(engine, spec), ev_(ev), id_(TakeId(control_.peer())) {
    TrySend(now);
    Wake();
  }
  ~Probe() override { control_.peer().probes.erase(id_); }

  std::optional<Nanos> round_trip() const override { return record().round_trip; }

 private:
  // Those up to kProbeIds are the senders' own.
  static uint16_t TakeId(Peer& peer) {
    const auto next = [&] { return Recovery::kProbeIds + 1 + peer.probes_begun++ % INT16_MAX; };
    uint16_t id = next();
    while (!peer.probes.try_emplace(id).second) id = next();
    return id;
  }

  Peer::Probe& record() const { return control_.peer().probes.at(id_); }
  bool sent() const { return record().sent_at != kNever; }

  void TrySend(Nanos now) {
    const std::vector<Pdc*>& pdcs = control_.peer().pdcs;
    const auto open = std::ranges::find_if(pdcs, [](const Pdc* pdc) {
      return pdc->link().initiator && pdc->link().established() && pdc->accepts_flows();
    });
    if (sent() || open == pdcs.end()) return;
    (*open)->SendProbe(ev_, id_, now);
    record().sent_at = now;
  }

  bool HasNext() const override { return !sent() && !opening_; }
  void Begin(Message& message) override {
    opening_ = true;
    message.request.opcode = Opcode::kNoOp;
    Address(message);
  }
  void FinishBurst(Nanos now) override {
    TrySend(now);
    Flow::FinishBurst(now);
  }

  // The message has no data, and its outcome does not matter.
  const uint8_t* Read(const Message&, uint32_t, uint32_t, TxBurst&) override { return nullptr; }
  bool InOnePiece(const Message&, uint32_t, uint32_t) override { return false; }
  void Finish(const Message&) override {}
  void Retry(const Message&) override { opening_ = false; }
  std::optional<Nanos> RetryDelay(ReturnCode code, Nanos refused_for) override {
    // Under TSS each PDC refuses its first message once.
    if (code == ReturnCode::kBadGeneration && refused_for == 0) return 0;
    return std::nullopt;
  }

  PathControl control_;
  Ev ev_;
  uint16_t id_;
  bool opening_ = false;
};

}  // namespace

PathControl::PathControl(Engine& engine, const Flow::Spec& spec)
    : engine_(engine), peer_(engine.pdcs().PeerAt(spec.address, spec.number)) {
  if (peer_.controls++ != 0) return;
  const uint32_t planes = engine.node().link.port_count;
  peer_.allowed = std::make_unique<EvSet>(std::max(engine.config().ev_count, planes), planes, 0);
}

PathControl::~PathControl() {
  if (--peer_.controls != 0) return;
  const EvSet& allowed = *peer_.allowed;
  for (uint32_t index = 0; index < allowed.size(); ++index) {
    if (allowed.StateOf(allowed.At(index)) == EvState::kDenied) SetDenied(allowed.At(index), false);
  }
  peer_.allowed.reset();
  engine_.pdcs().ForgetIfUnused(peer_);
}

SprayedPaths PathControl::paths() const {
  const std::shared_ptr<Ccc> shared = peer_.rud_ccc.lock();
  return {shared != nullptr ? shared->paths().evs() : *peer_.allowed, peer_.channel.paths()};
}

bool PathControl::SetDenied(Ev ev, bool denied) {
  if (!peer_.allowed->SetDenied(ev, denied)) return false;
  for (Pdc* pdc : peer_.pdcs) {
    if (const Sender* sender = pdc->sender()) sender->ccc().paths().evs().SetDenied(ev, denied);
  }
  return true;
}

std::unique_ptr<PathProbe> StartProbe(Engine& engine, const Flow::Spec& spec, Ev ev, Nanos now) {
  return std::make_unique<Probe>(engine, spec, ev, now);
}

}  // namespace spraynic::uet
