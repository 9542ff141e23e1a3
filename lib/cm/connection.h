// One end of a connection, or of a SIDR exchange, as the connection manager sees it (InfiniBand
// volume 1, §12.9).
#pragma once

#include <rdma/rdma_cma.h>

#include <algorithm>
#include <cstdint>

#include "lib/base/nanos.h"
#include "lib/wire/cm_message.h"

namespace spraynic::cm {

// The local communication ID. Never 0.
using ConnectionId = uint32_t;

struct Event {
  rdma_cm_event_type type;
  int status = 0;                      // The peer's reason, or a negative errno value.
  const CmMessage* message = nullptr;  // The answer that caused it. Valid during the call.
};

// Neither method may call back.
class Output {
 public:
  virtual ~Output() = default;

  virtual void Send(const IpAddress& peer, const CmMessage& message) = 0;
  virtual void Report(ConnectionId id, const Event& event) = 0;
};

// An unanswered message is repeated at doubling intervals, and given up after kPatience. An MRA
// extends that once, by the time it asks for.
inline constexpr Nanos kFirstRetry = 2 * kMillisecond;
inline constexpr Nanos kLongestRetry = kSecond;
inline constexpr Nanos kPatience = 8 * kSecond;
inline constexpr Nanos kTimeWaitLength = 2 * kSecond;

// Answers that need no state. Each is addressed to the sender of `message`.
CmMessage AnswerTo(const CmMessage& message, CmMessage::Kind kind);
CmMessage RefusalOf(const CmMessage& request, CmMessage::Reason reason);
CmMessage PleaseWait(const CmMessage& message);

// How a REJ, or a SIDR_REP that refuses, looks to the program.
Event EventFor(const CmMessage& refusal);

class Connection {
 public:
  enum class State : uint8_t {
    kRequestSent,
    kRequestReceived,
    kReplySent,
    kReplyReceived,
    kEstablished,
    kDisconnectSent,
    kDisconnectReceived,
    kTimeWait,
    kClosed,
  };
  struct Ends {
    ConnectionId id;
    uint64_t guid;
    IpAddress peer;
    uint64_t peer_guid;  // 0 if unknown.
  };

  // `request` is a REQ or a SIDR_REQ.
  static Connection Active(Output& output, const Ends& ends, CmMessage request, Nanos now);
  static Connection Passive(Output& output, const Ends& ends, const CmMessage& request);

  State state() const { return state_; }
  const Ends& ends() const { return ends_; }
  uint32_t remote_id() const { return remote_id_; }
  Nanos deadline() const { return std::min(retry_at_, give_up_at_); }
  bool finished() const { return released_ && state_ == State::kClosed; }

  // What the program asks for. Each gives false, and does nothing, in the wrong state.
  bool Accept(CmMessage reply, Nanos now);
  bool Reject(CmMessage::Reason reason, Bytes private_data, Nanos now);
  bool Confirm();
  bool NoteDataArrived(Nanos now);
  void Disconnect(Nanos now);
  // The program has let go: ends whatever is under way, and reports nothing more.
  void Release(Nanos now);

  void Receive(const CmMessage& message, Nanos now);
  void Expire(Nanos now);
  // Does for a dead process what its kernel would have done.
  void OnPeerGone(Nanos now);

 private:
  Connection(Output& output, const Ends& ends, const CmMessage& request, State state);

  void OnRepeatedRequest();
  void OnMra(const CmMessage& mra, Nanos now);
  void OnRefusal(const CmMessage& refusal, Nanos now);
  void OnRep(const CmMessage& rep);
  void OnSidrRep(const CmMessage& reply, Nanos now);
  void OnDreq(const CmMessage& dreq, Nanos now);
  void GiveUp(Nanos now);

  bool SettingUp() const { return state_ < State::kEstablished; }
  CmMessage Addressed(CmMessage message) const;
  void Send(const CmMessage& message) const { output_->Send(ends_.peer, Addressed(message)); }
  void SendUntilAnswered(const CmMessage& message, State state, Nanos now);
  void SendLast(const CmMessage& message, Nanos now);
  void Enter(State state, Nanos give_up_at = kNever);
  void FinishDisconnecting(int status, Nanos now);
  void Report(const Event& event) const;

  Output* output_;
  Ends ends_;
  State state_;
  bool datagram_;
  uint64_t transaction_;
  uint64_t service_id_;
  uint32_t remote_id_ = 0;
  uint32_t qpn_ = 0;
  uint32_t remote_qpn_ = 0;

  CmMessage sent_;  // To repeat: on a timer, or in time-wait when the peer asks again.
  Nanos retry_interval_ = 0;
  Nanos retry_at_ = kNever;
  Nanos give_up_at_ = kNever;
  bool extended_ = false;

  bool was_established_ = false;
  bool disconnect_wanted_ = false;  // Asked for while the RTU was still on its way.
  bool released_ = false;
};

}  // namespace spraynic::cm
