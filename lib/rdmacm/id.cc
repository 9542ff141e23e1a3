// The life of an ID, its events and its options.
#include "lib/rdmacm/id.h"

#include <infiniband/sa.h>

#include <cerrno>
#include <utility>

namespace spraynic::rdmacm {

Id::Id(std::shared_ptr<Channel> events, bool synchronous, void* user_context, rdma_port_space space,
       ibv_qp_type type)
    : rdma_cm_id{.channel = events.get(), .context = user_context, .ps = space, .qp_type = type},
      service_(events->service()),
      channel_(std::move(events)),
      synchronous_(synchronous) {}

Id::~Id() {
  DropConnection();
  if (listening()) service_.network().ports().Demote(*binding_, Binding::Role::kLapsed);
  binding_.reset();
  for (const std::unique_ptr<Event>& untaken : ExtractEvents()) {
    if (untaken->listen_id == this) delete &Of(untaken->id);
  }
  Acknowledge(static_cast<Event*>(event));
  AwaitAcknowledgements();
}

std::unique_ptr<Event> Id::NewEvent(rdma_cm_event_type type, int status) {
  auto made = std::make_unique<Event>();
  made->id = this;
  made->event = type;
  made->status = status;
  return made;
}

// With those of the requests that the program has not seen.
Events Id::ExtractEvents() {
  return channel_->Extract(
      [this](const Event& each) { return each.id == this || Of(each.id).listener_ == this; });
}

void Id::AwaitAcknowledgements() const {
  while (unacknowledged_ != 0) service_.AwaitChange();
}

void Id::Deliver(Event& event) {
  Id& id = Of(event.id);
  event.debtor = &id;
  if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
    Id& listener = *std::exchange(id.listener_, nullptr);
    ++listener.backlog_room_;
    id.context = listener.context;
    // A synchronous ID keeps its request for as long as it likes, which must not hold the listener.
    if (!listener.synchronous_) {
      event.debtor = &listener;
    } else if (const int error = id.MoveEvents(nullptr)) {
      event.status = -error;
    }
  } else if (event.event == RDMA_CM_EVENT_CONNECT_RESPONSE && id.qp != nullptr) {
    event.status = -id.FinishConnecting();
    event.event = event.status == 0 ? RDMA_CM_EVENT_ESTABLISHED : RDMA_CM_EVENT_CONNECT_ERROR;
  } else if (event.event == RDMA_CM_EVENT_REJECTED) {
    id.StopQp();
  } else if (event.event == RDMA_CM_EVENT_MULTICAST_JOIN) {
    event.status = -id.AttachToGroup(IpAddress::FromV6(event.param.ud.ah_attr.grh.dgid.raw));
    if (event.status != 0) event.event = RDMA_CM_EVENT_MULTICAST_ERROR;
  }
  ++event.debtor->unacknowledged_;
}

void Id::Acknowledge(Event* event) {
  if (event == nullptr) return;
  Id& debtor = *event->debtor;
  if (debtor.event == event) debtor.event = nullptr;
  --debtor.unacknowledged_;
  debtor.service_.NoteChange();
  delete event;
}

bool Id::OutcomePending() const {
  using enum cm::Connection::State;
  if (!channel_->empty()) return true;
  if (connection_ == 0) return false;
  const auto state =
      service_.agent().With(connection_, [](const cm::Connection& each) { return each.state(); });
  return state == kRequestSent || state == kReplySent || state == kDisconnectSent;
}

int Id::Migrate(Channel* to) {
  if (to == nullptr ? synchronous_ : &to->service() != &service_) return EINVAL;
  if (const int error = MoveEvents(to)) return error;
  Acknowledge(static_cast<Event*>(event));
  AwaitAcknowledgements();
  return 0;
}

int Id::MoveEvents(Channel* to) {
  const std::shared_ptr<Channel> next =
      to == nullptr ? Channel::Create(service_) : to->shared_from_this();
  if (next == nullptr) return errno;
  const auto adopt = [&](Id& id) { id.channel = (id.channel_ = next).get(); };
  for (std::unique_ptr<Event>& untaken : ExtractEvents()) {
    adopt(Of(untaken->id));
    next->Push(std::move(untaken));
  }
  adopt(*this);
  synchronous_ = to == nullptr;
  return 0;
}

int Id::SetOption(int level, int name, Bytes value) {
  if (level == RDMA_OPTION_IB && name == RDMA_OPTION_IB_PATH) return SetPath(value);
  if (level != RDMA_OPTION_ID) return ENOSYS;
  switch (name) {
    case RDMA_OPTION_ID_TOS:
      if (value.size() != 1) return EINVAL;
      traffic_class_ = value[0];
      return 0;
    case RDMA_OPTION_ID_ACK_TIMEOUT:
      if (value.size() != 1 || value[0] > 31 || datagram()) return EINVAL;
      ack_timeout_ = value[0];
      return 0;
    case RDMA_OPTION_ID_REUSEADDR:
    case RDMA_OPTION_ID_AFONLY: {
      if (value.size() != sizeof(int) || state_ > State::kBound) return EINVAL;
      (name == RDMA_OPTION_ID_AFONLY ? one_family_ : reuse_address_) =
          LoadRaw<int>(value.data()) != 0;
      return binding_ == nullptr ? 0
                                 : service_.network().ports().Amend(*binding_, reuse_address_,
                                                                    one_family_, binding_->role);
    }
    default:
      return ENOSYS;
  }
}

// Takes the place of rdma_resolve_route. The GIDs stay those that the addresses gave.
int Id::SetPath(Bytes records) {
  if (state_ != State::kAddressResolved || records.empty() ||
      records.size() % sizeof(ibv_path_data) != 0) {
    return EINVAL;
  }
  constexpr uint8_t kValueMask = 0x3f;  // Below the selector.
  const ibv_path_record path = LoadRaw<ibv_path_data>(records.data()).path;
  const uint8_t mtu = path.mtu & kValueMask, lifetime = path.packetlifetime & kValueMask;
  if (mtu < IBV_MTU_256 || mtu > service_.device().mtu || lifetime > 30) return EINVAL;
  MakePath(mtu, path.tclass, lifetime + 1);
  state_ = State::kRouteResolved;
  Post(RDMA_CM_EVENT_ROUTE_RESOLVED);
  return 0;
}

}  // namespace spraynic::rdmacm
