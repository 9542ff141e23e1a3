// The exported calls on channels, events and IDs.
#include "lib/rdmacm/calls.h"

#include <array>
#include <memory>

#include "lib/rdmacm/socket_address.h"

namespace spraynic::rdmacm {
namespace {

// Gives a synchronous ID the event that ends its operation.
int AwaitOutcome(rdma_cm_id* id) {
  if (id->event != nullptr) rdma_ack_cm_event(id->event);
  if (rdma_get_cm_event(id->channel, &id->event) != 0) return -1;
  const rdma_cm_event& outcome = *id->event;
  // A positive status is the peer's reason for refusing.
  return Result(outcome.status > 0 || outcome.event == RDMA_CM_EVENT_REJECTED ? ECONNREFUSED
                                                                              : -outcome.status);
}

// Call, for an operation that ends with an event.
template <typename Step>
int Operation(rdma_cm_id* id, Step step) {
  bool waits = false;
  const int result = Call(id, [&](Id& self) {
    const int error = step(self);
    waits = error == 0 && self.synchronous() && self.OutcomePending();
    return error;
  });
  return waits ? AwaitOutcome(id) : result;
}

Bytes BytesAt(const void* data, size_t size) {
  return {static_cast<const uint8_t*>(data), data == nullptr ? 0 : size};
}

__be16 WirePort(const sockaddr& address) { return htons(PortOf(address)); }

}  // namespace

int CreateId(rdma_event_channel* channel, rdma_cm_id** id, void* context, rdma_port_space space,
             ibv_qp_type type) {
  if (id == nullptr || (space != RDMA_PS_TCP && space != RDMA_PS_UDP && space != RDMA_PS_IB &&
                        space != RDMA_PS_IPOIB)) {
    return Result(EINVAL);
  }
  const bool synchronous = channel == nullptr;
  Service& service = synchronous ? Service::Current() : Channel::Of(channel).service();
  return Result(service.Run([&] {
    std::shared_ptr<Channel> events =
        synchronous ? Channel::Create(service) : Channel::Of(channel).shared_from_this();
    if (events == nullptr) return errno;
    *id = new Id(std::move(events), synchronous, context, space, type);
    return 0;
  }));
}

extern "C" {

ibv_context** rdma_get_devices(int* num_devices) {
  Service& service = Service::Current();
  ibv_context** list = nullptr;
  Result(service.Run([&] {
    const int error = service.OpenDevice();
    if (error == 0) list = new ibv_context*[2]{service.device().context, nullptr};
    return error;
  }));
  if (num_devices != nullptr) *num_devices = list == nullptr ? 0 : 1;
  return list;
}

void rdma_free_devices(ibv_context** list) { delete[] list; }

rdma_event_channel* rdma_create_event_channel() {
  Service& service = Service::Current();
  std::shared_ptr<Channel> channel;
  const int result = Result(service.Run([&] {
    channel = Channel::Create(service);
    if (channel == nullptr) return errno;
    service.AddChannel(channel);
    return 0;
  }));
  return result == 0 ? channel.get() : nullptr;
}

void rdma_destroy_event_channel(rdma_event_channel* channel) {
  if (channel == nullptr) return;
  Service& service = Channel::Of(channel).service();
  if (service.inherited()) return;
  service.Run([&] {
    service.RetireChannel(Channel::Of(channel));
    return 0;
  });
}

int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  if (channel == nullptr || event == nullptr) return Result(EINVAL);
  // The program may destroy the channel under this thread.
  const std::shared_ptr<Channel> events = Channel::Of(channel).shared_from_this();
  for (std::unique_ptr<Event> taken;;) {
    int error = events->service().Run([&] {
      taken = events->Pop();
      if (taken != nullptr) Id::Deliver(*taken);
      return 0;
    });
    if (taken != nullptr) {
      *event = taken.release();
      return 0;
    }
    if (error == 0) error = events->Wait();
    if (error != 0) return Result(error);
  }
}

int rdma_ack_cm_event(rdma_cm_event* event) {
  if (event == nullptr) return Result(EINVAL);
  auto* taken = static_cast<Event*>(event);
  return Call(taken->debtor, [&](Id&) {
    Id::Acknowledge(taken);
    return 0;
  });
}

const char* rdma_event_str(rdma_cm_event_type event) {
  static constexpr std::array kNames = {
      "RDMA_CM_EVENT_ADDR_RESOLVED",   "RDMA_CM_EVENT_ADDR_ERROR",
      "RDMA_CM_EVENT_ROUTE_RESOLVED",  "RDMA_CM_EVENT_ROUTE_ERROR",
      "RDMA_CM_EVENT_CONNECT_REQUEST", "RDMA_CM_EVENT_CONNECT_RESPONSE",
      "RDMA_CM_EVENT_CONNECT_ERROR",   "RDMA_CM_EVENT_UNREACHABLE",
      "RDMA_CM_EVENT_REJECTED",        "RDMA_CM_EVENT_ESTABLISHED",
      "RDMA_CM_EVENT_DISCONNECTED",    "RDMA_CM_EVENT_DEVICE_REMOVAL",
      "RDMA_CM_EVENT_MULTICAST_JOIN",  "RDMA_CM_EVENT_MULTICAST_ERROR",
      "RDMA_CM_EVENT_ADDR_CHANGE",     "RDMA_CM_EVENT_TIMEWAIT_EXIT"};
  return static_cast<size_t>(event) < kNames.size() ? kNames[event] : "UNKNOWN EVENT";
}

int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context,
                   rdma_port_space ps) {
  return CreateId(channel, id, context, ps, UsualQpType(ps));
}

// In a forked child, destroying what the parent made does nothing.
int rdma_destroy_id(rdma_cm_id* id) {
  if (id != nullptr && Id::Of(id).service().inherited()) return 0;
  return Call(id, [](Id& self) {
    delete &self;
    return 0;
  });
}

int rdma_migrate_id(rdma_cm_id* id, rdma_event_channel* channel) {
  return Call(id, [&](Id& self) { return self.Migrate(static_cast<Channel*>(channel)); });
}

int rdma_set_option(rdma_cm_id* id, int level, int optname, void* optval, size_t optlen) {
  const auto set = [&](Id& self) {
    return self.SetOption(level, optname, BytesAt(optval, optlen));
  };
  return level == RDMA_OPTION_IB ? Operation(id, set) : Call(id, set);
}

int rdma_bind_addr(rdma_cm_id* id, sockaddr* addr) {
  return Call(id, [&](Id& self) { return addr == nullptr ? EINVAL : self.Bind(*addr); });
}

// Neither of these asks the network, so neither can time out.
int rdma_resolve_addr(rdma_cm_id* id, sockaddr* src_addr, sockaddr* dst_addr, int /*timeout_ms*/) {
  return Operation(id, [&](Id& self) {
    return dst_addr == nullptr ? EINVAL : self.ResolveAddress(src_addr, *dst_addr);
  });
}

int rdma_resolve_route(rdma_cm_id* id, int /*timeout_ms*/) {
  return Operation(id, [](Id& self) { return self.ResolveRoute(); });
}

__be16 rdma_get_src_port(rdma_cm_id* id) { return WirePort(id->route.addr.src_addr); }
__be16 rdma_get_dst_port(rdma_cm_id* id) { return WirePort(id->route.addr.dst_addr); }

int rdma_listen(rdma_cm_id* id, int backlog) {
  return Call(id, [&](Id& self) { return self.Listen(backlog); });
}

int rdma_connect(rdma_cm_id* id, rdma_conn_param* conn_param) {
  return Operation(id, [&](Id& self) { return self.Connect(conn_param); });
}

int rdma_accept(rdma_cm_id* id, rdma_conn_param* conn_param) {
  return Operation(id, [&](Id& self) { return self.Accept(conn_param); });
}

int rdma_reject(rdma_cm_id* id, const void* private_data, uint8_t private_data_len) {
  return Call(id, [&](Id& self) {
    return self.Reject(CmMessage::Reason::kConsumer, BytesAt(private_data, private_data_len));
  });
}

int rdma_reject_ece(rdma_cm_id* id, const void* private_data, uint8_t private_data_len) {
  return Call(id, [&](Id& self) {
    return self.Reject(CmMessage::Reason::kVendorOption, BytesAt(private_data, private_data_len));
  });
}

int rdma_establish(rdma_cm_id* id) {
  return Call(id, [](Id& self) { return self.qp != nullptr ? EINVAL : self.Establish(); });
}

int rdma_notify(rdma_cm_id* id, ibv_event_type event) {
  return Call(id, [&](Id& self) { return self.Notify(event); });
}

int rdma_disconnect(rdma_cm_id* id) {
  return Operation(id, [](Id& self) { return self.Disconnect(); });
}

int rdma_init_qp_attr(rdma_cm_id* id, ibv_qp_attr* qp_attr, int* qp_attr_mask) {
  if (qp_attr == nullptr || qp_attr_mask == nullptr) return Result(EINVAL);
  return Call(id, [&](Id& self) { return self.QpAttributes(*qp_attr, *qp_attr_mask); });
}

int rdma_set_local_ece(rdma_cm_id* id, ibv_ece* ece) {
  return Call(id, [&](Id& self) {
    if (self.qp != nullptr || ece == nullptr || ece->vendor_id == 0 || ece->comp_mask != 0) {
      return EINVAL;
    }
    self.local_ece = *ece;
    return 0;
  });
}

int rdma_get_remote_ece(rdma_cm_id* id, ibv_ece* ece) {
  return Call(id, [&](Id& self) {
    if (self.qp != nullptr || ece == nullptr) return EINVAL;
    *ece = self.remote_ece;
    return 0;
  });
}

int rdma_join_multicast_ex(rdma_cm_id* id, rdma_cm_join_mc_attr_ex* mc_join_attr, void* context) {
  if (mc_join_attr == nullptr) return Result(EINVAL);
  const rdma_cm_join_mc_attr_ex& request = *mc_join_attr;
  if (request.comp_mask >= RDMA_CM_JOIN_MC_ATTR_RESERVED) return Result(EOPNOTSUPP);
  if (request.comp_mask != (RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS) ||
      request.join_flags >= RDMA_MC_JOIN_FLAG_RESERVED || request.addr == nullptr) {
    return Result(EINVAL);
  }
  const bool send_only = request.join_flags == RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER;
  return Operation(id, [&](Id& self) { return self.Join(*request.addr, send_only, context); });
}

int rdma_join_multicast(rdma_cm_id* id, sockaddr* addr, void* context) {
  return Operation(
      id, [&](Id& self) { return addr == nullptr ? EINVAL : self.Join(*addr, false, context); });
}

int rdma_leave_multicast(rdma_cm_id* id, sockaddr* addr) {
  return Call(id, [&](Id& self) { return addr == nullptr ? EINVAL : self.Leave(*addr); });
}

}  // extern "C"

}  // namespace spraynic::rdmacm
