// Between an ID's calls and events, and the CM's messages.
#include <algorithm>
#include <cerrno>
#include <utility>

#include <spraynic/spraynic.h>
#include "lib/base/clock.h"
#include "lib/rdmacm/id.h"
#include "lib/rdmacm/socket_address.h"

namespace spraynic::rdmacm {
namespace {

using Kind = CmMessage::Kind;
using Transport = CmMessage::Transport;

constexpr uint8_t kMostRetries = 7;

Transport TransportOf(ibv_qp_type type) {
  if (type == IBV_QPT_XRC_SEND || type == IBV_QPT_XRC_RECV) return Transport::kXrc;
  return type == IBV_QPT_UC ? Transport::kUc : Transport::kRc;
}

}  // namespace

// `step` says whether the connection was in a state for it.
template <typename Step>
int Id::OnConnection(Step step) const {
  return connection_ != 0 && service_.agent().With(connection_, step) ? 0 : EINVAL;
}

// Fills in what a request and a reply have in common.
int Id::Offer(const rdma_conn_param* parameters, const Terms& defaults, size_t data_offset,
              CmMessage& message) {
  if (parameters == nullptr && qp == nullptr && message.kind != Kind::kSidrReq) return EINVAL;
  const rdma_conn_param given = parameters != nullptr
                                    ? *parameters
                                    : rdma_conn_param{.responder_resources = RDMA_MAX_RESP_RES,
                                                      .initiator_depth = RDMA_MAX_INIT_DEPTH,
                                                      .retry_count = kMostRetries,
                                                      .rnr_retry_count = kMostRetries};
  const Bytes data(static_cast<const uint8_t*>(given.private_data),
                   given.private_data == nullptr ? 0 : given.private_data_len);
  if (!message.SetPrivateData(data, data_offset)) return EINVAL;
  message.qpn = (qp != nullptr ? qp->qp_num : given.qp_num) & kMask24;
  terms_.own_qpn = message.qpn;
  message.qkey = RDMA_UDP_QKEY;
  if (datagram()) return 0;

  const Service::Device& device = service_.device();
  message.responder_resources =
      given.responder_resources == RDMA_MAX_RESP_RES
          ? std::min(defaults.responder_resources, device.responder_resources)
          : given.responder_resources;
  message.initiator_depth = given.initiator_depth == RDMA_MAX_INIT_DEPTH
                                ? std::min(defaults.initiator_depth, device.initiator_depth)
                                : given.initiator_depth;
  if (message.responder_resources > device.responder_resources ||
      message.initiator_depth > device.initiator_depth) {
    return EINVAL;
  }
  message.psn = terms_.receive_psn;
  message.flow_control = given.flow_control != 0;
  message.retry_count = std::min(given.retry_count, kMostRetries);
  message.rnr_retry_count = std::min(given.rnr_retry_count, kMostRetries);
  message.srq = qp != nullptr ? qp->srq != nullptr : given.srq != 0;
  message.ece_vendor = local_ece.vendor_id;
  message.ece_options = local_ece.options;
  terms_.responder_resources = message.responder_resources;
  terms_.initiator_depth = message.initiator_depth;
  terms_.peer_rnr_retry_count = message.rnr_retry_count;
  return 0;
}

// From a REQ or a REP. What the peer can answer is what this end may ask, and the reverse.
void Id::TakeTerms(const CmMessage& message, Event& news) {
  terms_.peer_known = true;
  terms_.remote_qpn = qp_type == IBV_QPT_XRC_SEND ? message.xrc_qpn : message.qpn;
  terms_.send_psn = message.psn;
  terms_.responder_resources = message.initiator_depth;
  terms_.initiator_depth = message.responder_resources;
  terms_.rnr_retry_count = message.rnr_retry_count;
  remote_ece = {.vendor_id = message.ece_vendor, .options = message.ece_options};
  news.param.conn = {.responder_resources = terms_.responder_resources,
                     .initiator_depth = terms_.initiator_depth,
                     .flow_control = message.flow_control,
                     .retry_count = message.retry_count,
                     .rnr_retry_count = message.rnr_retry_count,
                     .srq = message.srq,
                     .qp_num = terms_.remote_qpn};
}

int Id::Connect(const rdma_conn_param* parameters) {
  if (state_ != State::kRouteResolved) return EINVAL;
  if (const int error = service_.StartAgent()) return error;
  const Network::Peer peer = LocatePeer();
  CmMessage request{.kind = datagram() ? Kind::kSidrReq : Kind::kReq,
                    .service_id = IpServiceId(ps, PortOf(route.addr.dst_addr)),
                    .transport = TransportOf(qp_type),
                    .mtu = path_.mtu,
                    .local_gid = service_.network().GidTowards(peer.gid),
                    .remote_gid = peer.gid,
                    .traffic_class = path_.traffic_class,
                    .hop_limit = path_.hop_limit,
                    .ack_timeout = static_cast<uint8_t>(path_.packet_life_time + 1)};
  IpCmHeader{IpOf(route.addr.src_addr), IpOf(route.addr.dst_addr), binding_->port}.Write(
      request.private_data.data());
  terms_.receive_psn = service_.NewPsn();
  const Terms most{.responder_resources = UINT8_MAX, .initiator_depth = UINT8_MAX};
  if (const int error = Offer(parameters, most, IpCmHeader::kSize, request)) return error;
  terms_.retry_count = request.retry_count;
  state_ = State::kConnecting;
  if (peer.refuses) {
    const CmMessage refusal = cm::RefusalOf(request, CmMessage::Reason::kInvalidServiceId);
    OnEvent(cm::EventFor(refusal));
    return 0;
  }
  connection_ = service_.agent().Connect(peer.gid, peer.guid, request, MonotonicNow());
  service_.AddConnection(connection_, *this);
  return 0;
}

cm::Admission Id::Admit(cm::ConnectionId connection, const IpAddress& peer,
                        const CmMessage& request, const IpCmHeader& header) {
  if (datagram() != (request.kind == Kind::kSidrReq) || request.transport != TransportOf(qp_type)) {
    return cm::Admission::kWrongTransport;
  }
  const uint8_t most = service_.device().mtu, mtu = datagram() ? most : request.mtu;
  if (mtu < IBV_MTU_256 || mtu > most) return cm::Admission::kWrongMtu;
  if (backlog_room_ == 0) return cm::Admission::kBacklogFull;
  --backlog_room_;

  // Its request owns it, until the program takes that.
  Id& made = *new Id(channel_, false, context, ps, qp_type);
  made.state_ = State::kConnecting;
  made.listener_ = this;
  made.accepted_at_ = binding_;
  made.connection_ = connection;
  made.ack_timeout_ = ack_timeout_;
  const sa_family_t family = FamilyOf(header.destination);
  made.route.addr.src_storage = SocketAddress(family, header.destination, binding_->port);
  made.route.addr.dst_storage = SocketAddress(family, header.source, header.source_port);
  made.UseDevice();
  made.SetPeer(peer);
  made.MakePath(mtu, traffic_class_.value_or(request.traffic_class), request.ack_timeout);
  made.terms_.receive_psn = service_.NewPsn();
  made.terms_.retry_count = request.retry_count;
  service_.AddConnection(connection, made);

  std::unique_ptr<Event> news = made.NewEvent(RDMA_CM_EVENT_CONNECT_REQUEST);
  news->listen_id = this;
  if (!datagram()) made.TakeTerms(request, *news);
  news->SetPrivateData(request.PrivateData().subspan(IpCmHeader::kSize));
  channel_->Push(std::move(news));
  return cm::Admission::kTaken;
}

void Id::OnEvent(const cm::Event& news) {
  std::unique_ptr<Event> made = NewEvent(news.type, news.status);
  if (news.type == RDMA_CM_EVENT_CONNECT_RESPONSE) TakeTerms(*news.message, *made);
  if (news.type == RDMA_CM_EVENT_ESTABLISHED && datagram()) {
    made->param.ud = {
        .ah_attr = PeerAddress(), .qp_num = news.message->qpn, .qkey = news.message->qkey};
  }
  if (news.message != nullptr) made->SetPrivateData(news.message->PrivateData());
  channel_->Push(std::move(made));
}

int Id::Accept(const rdma_conn_param* parameters) {
  // On the active side, this is the older way to say rdma_establish.
  if (binding_ != nullptr) return Establish();
  if (const int error = OnConnection([](const cm::Connection& connection) {
        return connection.state() == cm::Connection::State::kRequestReceived;
      })) {
    return error;
  }
  CmMessage reply{.kind = datagram() ? Kind::kSidrRep : Kind::kRep};
  if (const int error = Offer(parameters, terms_, 0, reply)) return error;
  reply.ece_vendor = remote_ece.vendor_id;
  if (qp_type == IBV_QPT_XRC_RECV) {
    reply.xrc_qpn = std::exchange(reply.qpn, 0);
    reply.srq = true;
  }
  if (const int error = StartQp()) return error;
  return OnConnection(
      [&](cm::Connection& connection) { return connection.Accept(reply, MonotonicNow()); });
}

int Id::Reject(CmMessage::Reason reason, Bytes private_data) {
  return OnConnection([&](cm::Connection& connection) {
    return connection.Reject(reason, private_data, MonotonicNow());
  });
}

int Id::Establish() {
  return OnConnection([](cm::Connection& connection) { return connection.Confirm(); });
}

int Id::FinishConnecting() {
  int error = StartQp();
  if (error == 0) error = Establish();
  if (error != 0) {
    StopQp();
    DropConnection();
  }
  return error;
}

int Id::Notify(ibv_event_type type) {
  if (type != IBV_EVENT_COMM_EST) return EINVAL;
  bool established = false;
  const int error = OnConnection([&](cm::Connection& connection) {
    established = connection.state() == cm::Connection::State::kEstablished;
    return connection.NoteDataArrived(MonotonicNow());
  });
  return established ? EISCONN : error;
}

// By number, because a program may destroy the QP without telling the ID.
bool Id::HasUnpolledCompletions() const {
  size_t count = 0;
  return spraynic_count_completions(verbs, terms_.own_qpn, &count) == 0 && count != 0;
}

int Id::Disconnect() {
  terms_.own_qpn = 0;
  StopQp();
  if (state_ != State::kConnecting) return EINVAL;
  if (connection_ == 0) return 0;
  service_.agent().With(connection_,
                        [](cm::Connection& connection) { connection.Disconnect(MonotonicNow()); });
  return 0;
}

void Id::DropConnection() {
  service_.Forget(*this, connection_);
  if (connection_ == 0) return;
  service_.agent().With(std::exchange(connection_, 0),
                        [](cm::Connection& connection) { connection.Release(MonotonicNow()); });
}

}  // namespace spraynic::rdmacm
