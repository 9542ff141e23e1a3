#include "lib/cm/connection.h"

#include <cerrno>
#include <utility>

namespace spraynic::cm {
namespace {

using Kind = CmMessage::Kind;
using Reason = CmMessage::Reason;
using Subject = CmMessage::Subject;

// What a REQ tells the peer: it has 4.3 s to answer, and may repeat its own messages every 268 ms.
constexpr uint8_t kRemoteResponseTimeout = 20, kLocalResponseTimeout = 16, kMaxRetries = 15;
// An MRA asks for 69 s, and is granted at most 275 s.
constexpr uint8_t kServiceTimeout = 24, kLongestServiceTimeout = 26;
// Linux forgets a SIDR_REQ once it has answered, and takes a hasty copy for a new request.
constexpr Nanos kFirstSidrRetry = 16 * kMillisecond;

constexpr Nanos Duration(uint8_t exponent) { return Nanos{4096} << exponent; }

uint32_t QpnIn(const CmMessage& rep) { return rep.qpn != 0 ? rep.qpn : rep.xrc_qpn; }

}  // namespace

CmMessage AnswerTo(const CmMessage& message, Kind kind) {
  return {.kind = kind,
          .transaction = message.transaction,
          .local_id = message.remote_id,
          .remote_id = message.local_id,
          .service_id = message.service_id,
          .subject = message.kind == Kind::kRep ? Subject::kRep : Subject::kReq};
}

CmMessage RefusalOf(const CmMessage& request, Reason reason) {
  const bool datagram = request.kind == Kind::kSidrReq;
  CmMessage refusal = AnswerTo(request, datagram ? Kind::kSidrRep : Kind::kRej);
  refusal.reason = datagram ? Reason::kSidrUnsupported : reason;
  return refusal;
}

CmMessage PleaseWait(const CmMessage& message) {
  CmMessage mra = AnswerTo(message, Kind::kMra);
  mra.service_timeout = kServiceTimeout;
  return mra;
}

Event EventFor(const CmMessage& refusal) {
  return {refusal.kind == Kind::kRej ? RDMA_CM_EVENT_REJECTED : RDMA_CM_EVENT_UNREACHABLE,
          static_cast<int>(refusal.reason), &refusal};
}

Connection::Connection(Output& output, const Ends& ends, const CmMessage& request, State state)
    : output_(&output),
      ends_(ends),
      state_(state),
      datagram_(request.kind == Kind::kSidrReq),
      transaction_(request.transaction),
      service_id_(request.service_id) {}

Connection Connection::Active(Output& output, const Ends& ends, CmMessage request, Nanos now) {
  request.transaction = ends.guid << 32 | ends.id;
  request.remote_response_timeout = kRemoteResponseTimeout;
  request.local_response_timeout = kLocalResponseTimeout;
  request.max_retries = kMaxRetries;
  Connection connection(output, ends, request, State::kRequestSent);
  connection.qpn_ = request.qpn;
  connection.SendUntilAnswered(request, State::kRequestSent, now);
  return connection;
}

Connection Connection::Passive(Output& output, const Ends& ends, const CmMessage& request) {
  Connection connection(output, ends, request, State::kRequestReceived);
  connection.remote_id_ = request.local_id;
  connection.remote_qpn_ = request.qpn;
  return connection;
}

bool Connection::Accept(CmMessage reply, Nanos now) {
  if (state_ != State::kRequestReceived) return false;
  qpn_ = QpnIn(reply);
  if (datagram_) {
    SendLast(reply, now);
  } else {
    SendUntilAnswered(reply, State::kReplySent, now);
  }
  return true;
}

bool Connection::Reject(Reason reason, Bytes private_data, Nanos now) {
  if (!SettingUp() || state_ == State::kRequestSent) return false;
  CmMessage refusal{.kind = datagram_ ? Kind::kSidrRep : Kind::kRej,
                    .subject = state_ == State::kRequestReceived ? Subject::kReq
                               : state_ == State::kReplyReceived ? Subject::kRep
                                                                 : Subject::kOther,
                    .reason = datagram_ ? Reason::kSidrRejected : reason};
  if (!refusal.SetPrivateData(private_data)) return false;
  SendLast(refusal, now);
  return true;
}

bool Connection::Confirm() {
  if (state_ != State::kReplyReceived) return false;
  Send({.kind = Kind::kRtu});
  Enter(State::kEstablished);
  return true;
}

bool Connection::NoteDataArrived(Nanos now) {
  if (state_ != State::kReplySent) return false;
  Enter(State::kEstablished);
  Report({RDMA_CM_EVENT_ESTABLISHED});
  if (disconnect_wanted_) Disconnect(now);
  return true;
}

void Connection::Disconnect(Nanos now) {
  if (state_ == State::kReplySent) {
    disconnect_wanted_ = true;
  } else if (state_ == State::kEstablished) {
    transaction_ = ~ends_.guid << 32 | ends_.id;
    SendUntilAnswered({.kind = Kind::kDreq, .qpn = remote_qpn_}, State::kDisconnectSent, now);
  } else if (state_ == State::kDisconnectReceived) {
    SendLast({.kind = Kind::kDrep}, now);
  }
}

void Connection::Release(Nanos now) {
  released_ = true;
  if (state_ == State::kRequestSent) {
    GiveUp(now);
  } else if (!Reject(Reason::kConsumer, {}, now)) {
    Disconnect(now);
  }
}

void Connection::Receive(const CmMessage& message, Nanos now) {
  if (datagram_ != (message.kind >= Kind::kSidrReq)) return;
  if (message.kind == Kind::kSidrRep) return OnSidrRep(message, now);
  if (remote_id_ != 0 && message.local_id != remote_id_) return;
  switch (message.kind) {
    case Kind::kReq:
    case Kind::kSidrReq:
      return OnRepeatedRequest();
    case Kind::kMra:
      return OnMra(message, now);
    case Kind::kRej:
      return OnRefusal(message, now);
    case Kind::kRep:
      return OnRep(message);
    case Kind::kRtu:
      NoteDataArrived(now);
      return;
    case Kind::kDreq:
      return OnDreq(message, now);
    default:
      if (state_ == State::kDisconnectSent) FinishDisconnecting(0, now);
  }
}

void Connection::OnRepeatedRequest() {
  if (state_ == State::kRequestReceived) {
    if (!datagram_) Send(PleaseWait({.kind = Kind::kReq}));
  } else if (state_ == State::kReplySent || sent_.kind == Kind::kRej ||
             sent_.kind == Kind::kSidrRep) {
    Send(sent_);
  }
}

// The repeats go on, because a lost REJ is sent again only in answer to one.
void Connection::OnMra(const CmMessage& mra, Nanos now) {
  const bool awaited = (state_ == State::kRequestSent && mra.subject == Subject::kReq) ||
                       (state_ == State::kReplySent && mra.subject == Subject::kRep);
  if (!awaited || std::exchange(extended_, true)) return;
  give_up_at_ = now + kPatience + Duration(std::min(mra.service_timeout, kLongestServiceTimeout));
}

void Connection::OnRefusal(const CmMessage& refusal, Nanos now) {
  if (state_ == State::kDisconnectSent) return FinishDisconnecting(0, now);
  if (state_ > State::kEstablished) return;
  Enter(State::kTimeWait, now + kTimeWaitLength);
  Report(EventFor(refusal));
}

void Connection::OnRep(const CmMessage& rep) {
  remote_id_ = rep.local_id;
  if (state_ == State::kRequestSent) {
    remote_qpn_ = QpnIn(rep);
    ends_.peer_guid = rep.guid;
    Enter(State::kReplyReceived);
    Report({RDMA_CM_EVENT_CONNECT_RESPONSE, 0, &rep});
  } else if (state_ == State::kReplyReceived) {
    Send(PleaseWait(rep));
  } else if (was_established_) {
    output_->Send(ends_.peer, AnswerTo(rep, Kind::kRtu));
  } else if (sent_.kind == Kind::kRej) {
    Send(sent_);
  }
}

void Connection::OnSidrRep(const CmMessage& reply, Nanos now) {
  if (state_ != State::kRequestSent) return;
  if (reply.reason != Reason::kNone) return OnRefusal(reply, now);
  Enter(State::kClosed);
  Report({RDMA_CM_EVENT_ESTABLISHED, 0, &reply});
}

// The DREP waits for the program, which may still have requests to finish.
void Connection::OnDreq(const CmMessage& dreq, Nanos now) {
  if (dreq.qpn != qpn_) return;
  NoteDataArrived(now);  // Only an established peer disconnects, so its RTU was lost.
  if (state_ == State::kEstablished) {
    transaction_ = dreq.transaction;
    Enter(State::kDisconnectReceived);
    Report({RDMA_CM_EVENT_DISCONNECTED});
  } else if (state_ == State::kDisconnectSent || state_ >= State::kTimeWait) {
    output_->Send(ends_.peer, AnswerTo(dreq, Kind::kDrep));
    if (state_ == State::kDisconnectSent) FinishDisconnecting(0, now);
  }
}

void Connection::Expire(Nanos now) {
  if (now < give_up_at_) {
    Send(sent_);
    retry_interval_ = std::min(2 * retry_interval_, kLongestRetry);
    retry_at_ = now + retry_interval_;
  } else if (state_ == State::kTimeWait) {
    Enter(State::kClosed);
    if (was_established_) Report({RDMA_CM_EVENT_TIMEWAIT_EXIT});
  } else if (state_ == State::kDisconnectSent) {
    FinishDisconnecting(-ETIMEDOUT, now);
  } else {
    GiveUp(now);
    Report({RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT});
  }
}

void Connection::OnPeerGone(Nanos now) {
  if (state_ == State::kRequestSent) {
    OnRefusal(RefusalOf(sent_, Reason::kInvalidServiceId), now);
  } else if (SettingUp() && !datagram_) {
    OnRefusal({.kind = Kind::kRej, .reason = Reason::kTimeout}, now);
  } else if (state_ == State::kEstablished || state_ == State::kDisconnectSent) {
    FinishDisconnecting(0, now);
  }
}

void Connection::GiveUp(Nanos now) {
  if (datagram_) return Enter(State::kClosed);
  SendLast({.kind = Kind::kRej, .subject = Subject::kOther, .reason = Reason::kTimeout}, now);
}

CmMessage Connection::Addressed(CmMessage message) const {
  message.transaction = transaction_;
  message.local_id = ends_.id;
  message.remote_id = remote_id_;
  message.service_id = service_id_;
  message.guid = ends_.guid;
  return message;
}

void Connection::SendUntilAnswered(const CmMessage& message, State state, Nanos now) {
  Send(sent_ = message);
  Enter(state, now + kPatience);
  retry_interval_ = datagram_ ? kFirstSidrRetry : kFirstRetry;
  retry_at_ = now + retry_interval_;
}

void Connection::SendLast(const CmMessage& message, Nanos now) {
  Send(sent_ = message);
  Enter(State::kTimeWait, now + kTimeWaitLength);
}

void Connection::Enter(State state, Nanos give_up_at) {
  state_ = state;
  was_established_ |= state == State::kEstablished;
  retry_at_ = kNever;
  give_up_at_ = give_up_at;
}

void Connection::FinishDisconnecting(int status, Nanos now) {
  Enter(State::kTimeWait, now + kTimeWaitLength);
  Report({RDMA_CM_EVENT_DISCONNECTED, status});
}

void Connection::Report(const Event& event) const {
  if (!released_) output_->Report(ends_.id, event);
}

}  // namespace spraynic::cm
