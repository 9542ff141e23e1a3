// An rdma_cm_id: an address, and then a listener, a connection or a member of groups.
#pragma once

#include <rdma/rdma_cma.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "lib/cm/agent.h"
#include "lib/rdmacm/event_channel.h"
#include "lib/rdmacm/service.h"

namespace spraynic::rdmacm {

// Used under the service's lock. A method that gives an int gives 0 or an errno value.
class Id : public rdma_cm_id {
 public:
  static Id& Of(rdma_cm_id* id) { return *static_cast<Id*>(id); }

  // A synchronous ID has `events` to itself, and its calls wait for their outcome.
  Id(std::shared_ptr<Channel> events, bool synchronous, void* user_context, rdma_port_space space,
     ibv_qp_type type);
  Id(const Id&) = delete;
  Id& operator=(const Id&) = delete;
  // Waits until its events are acknowledged.
  ~Id();

  Service& service() const { return service_; }
  bool synchronous() const { return synchronous_; }
  bool datagram() const { return qp_type == IBV_QPT_UD; }
  const Binding& binding() const { return *binding_; }
  bool listening() const { return state_ == State::kListening; }

  // id.cc
  int Migrate(Channel* to);
  int SetOption(int level, int name, Bytes value);
  // Does what is left to the thread that takes an event.
  static void Deliver(Event& event);
  static void Acknowledge(Event* event);
  bool OutcomePending() const;

  // id_address.cc
  int Bind(const sockaddr& address, Binding::Role role = Binding::Role::kBound);
  int ResolveAddress(const sockaddr* source, const sockaddr& destination);
  int ResolveRoute();
  int Listen(int backlog);
  int Join(const sockaddr& group, bool send_only, void* join_context);
  int Leave(const sockaddr& group);

  // id_connection.cc
  int Connect(const rdma_conn_param* parameters);
  cm::Admission Admit(cm::ConnectionId connection, const IpAddress& peer, const CmMessage& request,
                      const IpCmHeader& header);
  int Accept(const rdma_conn_param* parameters);
  int Reject(CmMessage::Reason reason, Bytes private_data);
  int Establish();
  int Notify(ibv_event_type type);
  int Disconnect();
  void DropConnection();
  // False once the program has disconnected, since it then expects only flushes.
  bool HasUnpolledCompletions() const;
  void OnEvent(const cm::Event& news);

  // id_qp.cc
  int QpAttributes(ibv_qp_attr& attributes, int& mask) const;
  int MoveQp(ibv_qp* pair, ibv_qp_state state) const;

  ibv_ece local_ece{};
  ibv_ece remote_ece{};
  // For the QPs of the connections that rdma_get_request takes.
  std::optional<ibv_qp_init_attr> qp_template;

 private:
  enum class State : uint8_t {
    kIdle,
    kBound,
    kAddressResolved,
    kRouteResolved,
    kListening,
    kConnecting,  // And ever after.
  };

  // What the two ends have told each other, from this end's point of view.
  struct Terms {
    bool peer_known = false;
    uint32_t remote_qpn = 0;
    uint32_t own_qpn = 0;  // 0 once the program has disconnected.
    uint32_t send_psn = 0;
    uint32_t receive_psn = 0;
    uint8_t responder_resources = 0;
    uint8_t initiator_depth = 0;
    uint8_t retry_count = 0;
    uint8_t rnr_retry_count = 0;
    uint8_t peer_rnr_retry_count = 0;
  };

  struct Group {
    IpAddress address;
    bool send_only;
    bool attached = false;
  };

  std::unique_ptr<Event> NewEvent(rdma_cm_event_type type, int status = 0);
  void Post(rdma_cm_event_type type, int status = 0) { channel_->Push(NewEvent(type, status)); }
  Events ExtractEvents();
  int MoveEvents(Channel* to);
  void AwaitAcknowledgements() const;
  int SetPath(Bytes records);

  void UseDevice();
  void SetPeer(const IpAddress& gid);
  Network::Peer LocatePeer();
  void MakePath(uint8_t mtu, uint8_t traffic_class, uint8_t ack_timeout);
  ibv_ah_attr PeerAddress() const;
  int AttachToGroup(const IpAddress& address);

  int Offer(const rdma_conn_param* parameters, const Terms& defaults, size_t data_offset,
            CmMessage& message);
  void TakeTerms(const CmMessage& message, Event& news);
  int StartQp() const;
  void StopQp() const;
  int FinishConnecting();
  template <typename Step>
  int OnConnection(Step step) const;

  Service& service_;
  std::shared_ptr<Channel> channel_;
  bool synchronous_;
  State state_ = State::kIdle;
  int unacknowledged_ = 0;

  std::optional<uint8_t> traffic_class_;
  std::optional<uint8_t> ack_timeout_;
  bool reuse_address_ = false;
  bool one_family_ = false;

  std::shared_ptr<const Binding> binding_;
  std::shared_ptr<const Binding> accepted_at_;  // The listener's.
  ibv_sa_path_rec path_{};
  std::vector<Group> groups_;

  int backlog_room_ = 0;
  Id* listener_ = nullptr;  // Until the program takes the request that made this ID.
  cm::ConnectionId connection_ = 0;
  Terms terms_;
};

}  // namespace spraynic::rdmacm
