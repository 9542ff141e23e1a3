// librdmacm through its C interface, on a local fabric.
#include <arpa/inet.h>
#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <netdb.h>
#include <rdma/rdma_verbs.h>
#include <rdma/rsocket.h>
#include <spraynic/spraynic.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <string>
#include <thread>
#include <vector>

#include "lib/base/clock.h"
#include "lib/rdmacm/socket_address.h"
#include "tests/support/process.h"

namespace spraynic::rdmacm {
namespace {

using ::testing::StartsWith;

#define EXPECT_ERRNO(call, error)              \
  do {                                         \
    const int returned = (call), left = errno; \
    EXPECT_EQ(returned, -1) << #call;          \
    EXPECT_EQ(left, error) << #call;           \
  } while (false)

// The process keeps its device, so all tests share one directory. A forked child leaves it alone.
class Directory : public ::testing::Environment {
  void SetUp() override { directory_ = new testing::TemporaryDirectory; }
  void TearDown() override { delete directory_; }

  static inline testing::TemporaryDirectory* directory_ = nullptr;
};
const auto* const kDirectory = ::testing::AddGlobalTestEnvironment(new Directory);

struct Address {
  explicit Address(const char* text, uint16_t port = 0) {
    const IpAddress ip = *IpAddress::Parse(text);
    storage = SocketAddress(FamilyOf(ip), ip, port);
  }
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

  sockaddr_storage storage;
};

uint16_t Port(rdma_cm_id* id) { return ntohs(rdma_get_src_port(id)); }
std::string Text(const sockaddr* address) { return IpOf(*address).ToString(); }

ibv_qp_init_attr SmallQp(ibv_qp_type type) {
  return {.cap = {4, 4, 1, 1, 16}, .qp_type = type, .sq_sig_all = 1};
}

// A copy of an event that has been acknowledged.
struct Taken : rdma_cm_event {
  std::string data;
};

class Rdmacm : public ::testing::Test {
 protected:
  ~Rdmacm() override {
    for (rdma_cm_id* id : ids_) rdma_destroy_ep(id);
    rdma_destroy_event_channel(near_);
    rdma_destroy_event_channel(far_);
  }

  static void Must(int result) {
    if (result != 0) throw std::system_error(errno, std::generic_category());
  }

  rdma_cm_id* NewId(rdma_event_channel* channel, rdma_port_space space = RDMA_PS_TCP) {
    Must(rdma_create_id(channel, &ids_.emplace_back(), nullptr, space));
    return ids_.back();
  }

  void Destroy(rdma_cm_id* id) {
    std::erase(ids_, id);
    rdma_destroy_ep(id);
  }

  static bool Readable(rdma_event_channel* channel, int timeout_ms = 0) {
    pollfd watched{channel->fd, POLLIN};
    return rpoll(&watched, 1, timeout_ms) == 1;
  }

  Taken Take(rdma_event_channel* channel, rdma_cm_event_type expected) {
    if (!Readable(channel, testing::kPatience / kMillisecond)) throw std::runtime_error("no event");
    rdma_cm_event* event = nullptr;
    Must(rdma_get_cm_event(channel, &event));
    const rdma_conn_param& conn = event->param.conn;
    Taken taken{*event, {static_cast<const char*>(conn.private_data), conn.private_data_len}};
    if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) ids_.push_back(event->id);
    Must(rdma_ack_cm_event(event));
    if (taken.event != expected) throw std::runtime_error(rdma_event_str(taken.event));
    return taken;
  }

  rdma_cm_id* Listener(const char* address = "0.0.0.0", rdma_port_space space = RDMA_PS_TCP) {
    rdma_cm_id* id = NewId(far_, space);
    Must(rdma_bind_addr(id, Address(address).get()));
    Must(rdma_listen(id, 0));
    return id;
  }

  rdma_cm_id* Routed(const char* address, uint16_t port, rdma_port_space space = RDMA_PS_TCP) {
    rdma_cm_id* id = NewId(near_, space);
    Must(rdma_resolve_addr(id, nullptr, Address(address, port).get(), 100));
    Take(near_, RDMA_CM_EVENT_ADDR_RESOLVED);
    Must(rdma_resolve_route(id, 100));
    Take(near_, RDMA_CM_EVENT_ROUTE_RESOLVED);
    return id;
  }

  static rdma_cm_id* WithQp(rdma_cm_id* id) {
    ibv_qp_init_attr request = SmallQp(id->qp_type);
    Must(rdma_create_qp(id, nullptr, &request));
    return id;
  }

  rdma_cm_id* AcceptOne() {
    rdma_cm_id* id = WithQp(Take(far_, RDMA_CM_EVENT_CONNECT_REQUEST).id);
    Must(rdma_accept(id, nullptr));
    return id;
  }

  static void ExpectSendArrives(rdma_cm_id* from, rdma_cm_id* to) {
    char sent[] = "hello", received[sizeof sent] = {};
    ibv_mr* region = rdma_reg_msgs(to, received, sizeof received);
    Must(rdma_post_recv(to, nullptr, received, sizeof received, region));
    Must(rdma_post_send(from, nullptr, sent, sizeof sent, nullptr, IBV_SEND_INLINE));
    ibv_wc completion{};
    ASSERT_EQ(rdma_get_send_comp(from, &completion), 1);
    ASSERT_EQ(completion.status, IBV_WC_SUCCESS);
    ASSERT_EQ(rdma_get_recv_comp(to, &completion), 1);
    EXPECT_STREQ(received, sent);
    rdma_dereg_mr(region);
  }

  // A child that connects to `listener`, and then runs `rest` with the established ID.
  template <typename Rest>
  pid_t ForkClient(rdma_cm_id* listener, Rest rest) {
    std::fflush(nullptr);
    const pid_t child = fork();
    if (child != 0) return child;
    alarm(testing::kPatience / kSecond);
    rdma_cm_id* id = NewId(nullptr);
    if (rdma_resolve_addr(id, nullptr, Address("127.0.0.1", Port(listener)).get(), 100) == 0 &&
        rdma_resolve_route(id, 100) == 0 && rdma_connect(WithQp(id), nullptr) == 0) {
      rest();
    }
    _exit(1);
  }

  rdma_event_channel* near_ = rdma_create_event_channel();
  rdma_event_channel* far_ = rdma_create_event_channel();
  std::vector<rdma_cm_id*> ids_;
};

TEST_F(Rdmacm, ConnectsOnTheTermsThatBothEndsGive) {
  rdma_cm_id* listener = Listener();
  rdma_cm_id* client = WithQp(Routed("127.0.0.9", Port(listener)));
  uint8_t timeout = 21;
  Must(rdma_set_option(client, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 1));
  const std::string too_long(57, 'x');
  rdma_conn_param asked{too_long.data(), 57, 2, 3, 0, 5, 6};
  EXPECT_ERRNO(rdma_connect(client, &asked), EINVAL);
  asked.private_data_len = 56;
  Must(rdma_connect(client, &asked));

  const Taken request = Take(far_, RDMA_CM_EVENT_CONNECT_REQUEST);
  rdma_cm_id* server = WithQp(request.id);
  EXPECT_EQ(request.listen_id, listener);
  EXPECT_EQ(request.data, too_long.substr(1));
  EXPECT_EQ(request.param.conn.responder_resources, 3);
  EXPECT_EQ(request.param.conn.initiator_depth, 2);
  EXPECT_EQ(Text(rdma_get_local_addr(server)), "127.0.0.9");
  EXPECT_EQ(Text(rdma_get_peer_addr(client)), "127.0.0.9");
  EXPECT_EQ(Text(rdma_get_peer_addr(server)), Text(rdma_get_local_addr(client)));
  EXPECT_EQ(rdma_get_dst_port(server), rdma_get_src_port(client));
  rdma_conn_param granted{"yes", 3, 1, 2, 0, 0, 4};
  Must(rdma_accept(server, &granted));
  EXPECT_THAT(Take(near_, RDMA_CM_EVENT_ESTABLISHED).data, StartsWith("yes"));
  Take(far_, RDMA_CM_EVENT_ESTABLISHED);
  EXPECT_ERRNO(rdma_notify(server, IBV_EVENT_COMM_EST), EISCONN);

  ibv_qp_attr attributes{};
  ibv_qp_init_attr unused{};
  Must(ibv_query_qp(client->qp, &attributes, ~0, &unused));
  EXPECT_EQ(std::vector<int>({attributes.timeout, attributes.retry_cnt, attributes.rnr_retry,
                              attributes.max_rd_atomic, attributes.max_dest_rd_atomic}),
            std::vector({21, 5, 4, 1, 2}));
  ExpectSendArrives(client, server);
  ExpectSendArrives(server, client);

  Must(rdma_disconnect(server));
  Take(near_, RDMA_CM_EVENT_DISCONNECTED);
  Must(rdma_disconnect(client));
  EXPECT_EQ(Take(far_, RDMA_CM_EVENT_DISCONNECTED).status, 0);
}

TEST_F(Rdmacm, ADisconnectionIsNotReportedAheadOfTheCompletionsBeforeIt) {
  rdma_cm_id* client = WithQp(Routed("127.0.0.1", Port(Listener())));
  Must(rdma_connect(client, nullptr));
  rdma_cm_id* server = AcceptOne();
  Take(near_, RDMA_CM_EVENT_ESTABLISHED);
  Take(far_, RDMA_CM_EVENT_ESTABLISHED);
  Must(rdma_post_recvv(server, nullptr, nullptr, 0));
  Must(rdma_post_sendv(client, nullptr, nullptr, 0, 0));
  ibv_wc completion{};
  ASSERT_EQ(rdma_get_send_comp(client, &completion), 1);

  const Nanos start = MonotonicNow();
  Must(rdma_disconnect(client));
  Take(far_, RDMA_CM_EVENT_DISCONNECTED);
  EXPECT_GE(MonotonicNow() - start, 250 * kMillisecond);
  EXPECT_EQ(ibv_poll_cq(server->recv_cq, 1, &completion), 1);
}

TEST_F(Rdmacm, ExternalQpsExchangeTheirOptions) {
  rdma_cm_id* client = Routed("::1", Port(Listener("::")));
  ibv_ece ece{.vendor_id = 0x123456, .options = 7};
  Must(rdma_set_local_ece(client, &ece));
  EXPECT_ERRNO(rdma_connect(client, nullptr), EINVAL);
  rdma_conn_param mine{.qp_num = 111}, theirs{.qp_num = 222};
  Must(rdma_connect(client, &mine));
  ibv_qp_attr at_client{.qp_state = IBV_QPS_RTR}, at_server{.qp_state = IBV_QPS_RTS};
  int mask = 0;
  EXPECT_ERRNO(rdma_init_qp_attr(client, &at_client, &mask), EINVAL);

  rdma_cm_id* server = Take(far_, RDMA_CM_EVENT_CONNECT_REQUEST).id;
  Must(rdma_get_remote_ece(server, &(ece = {})));
  EXPECT_EQ(ece.vendor_id, 0x123456);
  EXPECT_EQ(ece.options--, 7);
  Must(rdma_set_local_ece(server, &ece));
  Must(rdma_accept(server, &theirs));
  Take(near_, RDMA_CM_EVENT_CONNECT_RESPONSE);
  Must(rdma_get_remote_ece(client, &(ece = {})));
  EXPECT_EQ(ece.options, 6);
  Must(rdma_init_qp_attr(client, &at_client, &mask));
  Must(rdma_init_qp_attr(server, &at_server, &mask));
  EXPECT_EQ(at_client.dest_qp_num, 222);
  EXPECT_EQ(at_client.rq_psn, at_server.sq_psn);
  EXPECT_EQ(at_client.ah_attr.grh.sgid_index, 1);

  Must(rdma_notify(server, IBV_EVENT_COMM_EST));
  Take(far_, RDMA_CM_EVENT_ESTABLISHED);
  Must(rdma_establish(client));
}

TEST_F(Rdmacm, EachWayToFailHasItsEvent) {
  rdma_cm_id* listener = Listener("127.0.0.1");
  const uint16_t port = Port(listener);
  const auto connect = [&](const char* address) {
    Must(rdma_connect(WithQp(Routed(address, port)), nullptr));
  };
  connect("127.0.0.1");
  Must(rdma_reject(Take(far_, RDMA_CM_EVENT_CONNECT_REQUEST).id, "no", 2));
  const Taken rejection = Take(near_, RDMA_CM_EVENT_REJECTED);
  EXPECT_EQ(rejection.status, 28);
  EXPECT_THAT(rejection.data, StartsWith("no"));
  EXPECT_EQ(rejection.id->qp->state, IBV_QPS_ERR);

  connect("127.0.0.2");
  EXPECT_EQ(Take(near_, RDMA_CM_EVENT_REJECTED).status, 8);

  connect("127.0.0.1");
  ASSERT_TRUE(Readable(far_, 60'000));
  Destroy(listener);  // With a request that was never taken.
  EXPECT_FALSE(Readable(far_));
  EXPECT_EQ(Take(near_, RDMA_CM_EVENT_REJECTED).status, 28);

  for (const char* nobody : {"198.51.100.77", "10.200.0.200"}) {
    Must(rdma_resolve_addr(NewId(near_), nullptr, Address(nobody, port).get(), 100));
    EXPECT_EQ(Take(near_, RDMA_CM_EVENT_ADDR_ERROR).status, -EHOSTUNREACH);
  }
}

TEST_F(Rdmacm, AServerWithConnectionsHasTimeToListenAgain) {
  rdma_cm_id* listener = Listener();
  const uint16_t port = Port(listener);
  const auto connect = [&] { Must(rdma_connect(WithQp(Routed("127.0.0.1", port)), nullptr)); };
  connect();
  Take(far_, RDMA_CM_EVENT_CONNECT_REQUEST);
  Destroy(listener);

  connect();
  EXPECT_FALSE(Readable(near_));
  listener = NewId(far_);
  Must(rdma_bind_addr(listener, Address("0.0.0.0", port).get()));
  Must(rdma_listen(listener, 0));
  Take(far_, RDMA_CM_EVENT_CONNECT_REQUEST);
  Destroy(listener);

  connect();
  EXPECT_EQ(Take(near_, RDMA_CM_EVENT_REJECTED).status, 8);
}

TEST_F(Rdmacm, AServerThatHasBoundItsPortHasTimeToListen) {
  std::array<int, 2> ends{};
  Must(pipe(ends.data()));
  const pid_t server = fork();
  if (server == 0) {
    alarm(90);  // In case the test fails before it can end this process.
    rdma_event_channel* channel = rdma_create_event_channel();
    rdma_cm_id* listener = NewId(channel);
    Must(rdma_bind_addr(listener, Address("0.0.0.0").get()));
    const uint16_t port = Port(listener);
    if (write(ends[1], &port, sizeof port) != sizeof port) _exit(1);
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    Must(rdma_listen(listener, 0));
    if (Readable(channel, 60'000))
      rdma_reject(Take(channel, RDMA_CM_EVENT_CONNECT_REQUEST).id, nullptr, 0);
    pause();
    _exit(1);
  }
  close(ends[1]);
  uint16_t port = 0;
  ASSERT_EQ(read(ends[0], &port, sizeof port), sizeof port);
  close(ends[0]);
  Must(rdma_connect(WithQp(Routed("127.0.0.1", port)), nullptr));
  EXPECT_EQ(Take(near_, RDMA_CM_EVENT_REJECTED).status, 28);  // By the server, not the CM.
  kill(server, SIGKILL);
  waitpid(server, nullptr, 0);
}

TEST_F(Rdmacm, ARequestWaitsAtTheServerAndIsRejectedIfThatNeverListens) {
  rdma_cm_id *slow = NewId(far_), *mute = NewId(far_);
  for (rdma_cm_id* id : {slow, mute}) {
    Must(rdma_bind_addr(id, Address("0.0.0.0").get()));
    Must(rdma_connect(WithQp(Routed("127.0.0.1", Port(id))), nullptr));
  }
  Must(rdma_listen(slow, 0));
  EXPECT_EQ(Take(far_, RDMA_CM_EVENT_CONNECT_REQUEST).listen_id, slow);
  const Taken rejection = Take(near_, RDMA_CM_EVENT_REJECTED);
  EXPECT_EQ(rejection.status, 8);
  EXPECT_EQ(rdma_get_dst_port(rejection.id), rdma_get_src_port(mute));

  // A client's port cannot come to listen.
  Must(rdma_connect(WithQp(Routed("127.0.0.1", Port(rejection.id))), nullptr));
  EXPECT_TRUE(Readable(near_));
  EXPECT_EQ(Take(near_, RDMA_CM_EVENT_REJECTED).status, 8);
}

TEST_F(Rdmacm, PortsFollowTheRulesOfSockets) {
  const auto with = [&](int option) {
    rdma_cm_id* id = NewId(near_);
    int on = 1;
    Must(rdma_set_option(id, RDMA_OPTION_ID, option, &on, sizeof on));
    return id;
  };
  rdma_cm_id* listener = Listener();
  const uint16_t port = Port(listener);
  EXPECT_ERRNO(rdma_bind_addr(NewId(near_), Address("127.0.0.1", port).get()), EADDRINUSE);
  EXPECT_ERRNO(rdma_bind_addr(NewId(near_), Address("::", port).get()), EADDRINUSE);
  EXPECT_ERRNO(rdma_bind_addr(NewId(near_), Address("198.51.100.77").get()), EADDRNOTAVAIL);
  EXPECT_EQ(rdma_bind_addr(with(RDMA_OPTION_ID_AFONLY), Address("::", port).get()), 0);
  EXPECT_EQ(rdma_bind_addr(NewId(near_, RDMA_PS_UDP), Address("0.0.0.0", port).get()), 0);

  rdma_cm_id *first = with(RDMA_OPTION_ID_REUSEADDR), *second = with(RDMA_OPTION_ID_REUSEADDR);
  Address shared("127.0.0.1", port);
  EXPECT_ERRNO(rdma_bind_addr(first, shared.get()), EADDRINUSE);
  Destroy(listener);
  Must(rdma_bind_addr(first, shared.get()));
  Must(rdma_bind_addr(second, shared.get()));
  EXPECT_ERRNO(rdma_listen(first, 1), EADDRINUSE);
  Destroy(second);
  EXPECT_EQ(rdma_listen(first, 1), 0);
}

TEST_F(Rdmacm, RefusesCallsOutOfTurn) {
  rdma_cm_id* id = NewId(near_);
  ibv_qp_init_attr request = SmallQp(IBV_QPT_RC);
  sockaddr local{AF_UNIX};
  int value = 0;
  EXPECT_ERRNO(rdma_resolve_route(id, 100), EINVAL);
  EXPECT_ERRNO(rdma_connect(id, nullptr), EINVAL);
  EXPECT_ERRNO(rdma_accept(id, nullptr), EINVAL);
  EXPECT_ERRNO(rdma_reject(id, nullptr, 0), EINVAL);
  EXPECT_ERRNO(rdma_disconnect(id), EINVAL);
  EXPECT_ERRNO(rdma_create_qp(id, nullptr, &request), EINVAL);
  EXPECT_ERRNO(rdma_get_request(id, &id), EINVAL);
  EXPECT_ERRNO(rdma_bind_addr(id, &local), EAFNOSUPPORT);
  EXPECT_ERRNO(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &value, 4), EINVAL);
  EXPECT_ERRNO(rdma_set_option(id, 9, 0, &value, 4), ENOSYS);
  EXPECT_ERRNO(rsocket(AF_INET, SOCK_STREAM, 0), EOPNOTSUPP);
}

TEST_F(Rdmacm, EventsMoveWithTheirId) {
  Must(fcntl(near_->fd, F_SETFL, O_NONBLOCK));
  rdma_cm_event* event = nullptr;
  EXPECT_ERRNO(rdma_get_cm_event(near_, &event), EAGAIN);
  rdma_cm_id* listener = Listener();
  Must(rdma_connect(WithQp(Routed("127.0.0.1", Port(listener))), nullptr));
  ASSERT_TRUE(Readable(far_, 60'000));
  Must(rdma_migrate_id(listener, near_));
  EXPECT_FALSE(Readable(far_));
  EXPECT_EQ(Take(near_, RDMA_CM_EVENT_CONNECT_REQUEST).id->channel, near_);
  EXPECT_FALSE(Readable(near_));
}

TEST_F(Rdmacm, DestroyingWaitsForTheAcknowledgement) {
  rdma_cm_id* id = NewId(near_);
  Must(rdma_resolve_addr(id, nullptr, Address("127.0.0.1").get(), 100));
  rdma_cm_event* event = nullptr;
  Must(rdma_get_cm_event(near_, &event));
  std::atomic<bool> destroyed = false;
  std::thread destroyer([&] {
    Destroy(id);
    destroyed = true;
  });
  usleep(20'000);
  EXPECT_FALSE(destroyed);
  rdma_ack_cm_event(event);
  destroyer.join();
}

TEST_F(Rdmacm, SynchronousEndpointsServeManyThreads) {
  constexpr int kThreads = 4, kEach = 10;
  rdma_addrinfo hints{.ai_flags = RAI_PASSIVE, .ai_port_space = RDMA_PS_IB}, *info = nullptr;
  ibv_qp_init_attr request = SmallQp(IBV_QPT_RC);
  Must(rdma_getaddrinfo("127.0.0.1", "0", &hints, &info));
  Must(rdma_create_ep(&ids_.emplace_back(), info, nullptr, &request));
  rdma_freeaddrinfo(info);
  rdma_cm_id* listener = ids_.back();
  Must(rdma_listen(listener, 1));
  hints.ai_flags = 0;
  Must(rdma_getaddrinfo("127.0.0.1", std::to_string(Port(listener)).c_str(), &hints, &info));

  std::vector<std::jthread> clients;
  clients.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) {
    clients.emplace_back([info, request]() mutable {
      for (int round = 0; round < kEach; ++round) {
        rdma_cm_id* id = nullptr;
        ibv_qp_init_attr own = request;
        ASSERT_EQ(rdma_create_ep(&id, info, nullptr, &own), 0);
        EXPECT_EQ(rdma_connect(id, nullptr), 0);
        EXPECT_EQ(rdma_disconnect(id), 0);
        EXPECT_EQ(id->event->event, RDMA_CM_EVENT_DISCONNECTED);
        rdma_destroy_ep(id);
      }
    });
  }
  for (int served = 0; served < kThreads * kEach; ++served) {
    rdma_cm_id* id = nullptr;
    Must(rdma_get_request(listener, &id));
    EXPECT_EQ(rdma_accept(id, nullptr), 0);
    EXPECT_EQ(rdma_disconnect(id), 0);
    rdma_destroy_ep(id);
  }
  clients.clear();
  rdma_freeaddrinfo(info);
}

TEST_F(Rdmacm, AddressInformationOwnsItsAddresses) {
  Address source("127.0.0.1", 5), destination("127.0.0.2", 6);
  const rdma_addrinfo hints{.ai_src_len = sizeof(sockaddr_in),
                            .ai_dst_len = sizeof(sockaddr_in),
                            .ai_src_addr = source.get(),
                            .ai_dst_addr = destination.get()};
  rdma_addrinfo* info = nullptr;
  Must(rdma_getaddrinfo(nullptr, nullptr, &hints, &info));
  source = destination = Address("0.0.0.0");
  EXPECT_EQ(Text(info->ai_src_addr), "127.0.0.1");
  EXPECT_EQ(Text(info->ai_dst_addr), "127.0.0.2");
  rdma_freeaddrinfo(info);
  const rdma_addrinfo numeric{.ai_flags = RAI_NUMERICHOST};
  EXPECT_EQ(rdma_getaddrinfo("not a number", "1", &numeric, &info), EAI_NONAME);
}

TEST_F(Rdmacm, AnSrqServesTheQpOfItsId) {
  rdma_cm_id* client = Routed("127.0.0.1", Port(Listener()));
  ibv_srq_init_attr request{.attr = {.max_wr = 4, .max_sge = 1}};
  Must(rdma_create_srq(client, nullptr, &request));
  Must(rdma_connect(WithQp(client), nullptr));
  rdma_cm_id* server = AcceptOne();
  Take(near_, RDMA_CM_EVENT_ESTABLISHED);
  EXPECT_EQ(client->qp->srq, client->srq);
  ExpectSendArrives(server, client);
}

TEST_F(Rdmacm, DatagramIdsFindEachOtherAndJoinGroups) {
  rdma_cm_id* client = WithQp(Routed("127.0.0.1", Port(Listener("::", RDMA_PS_UDP)), RDMA_PS_UDP));
  Must(rdma_connect(client, nullptr));
  rdma_cm_id* server = AcceptOne();
  const rdma_ud_param found = Take(near_, RDMA_CM_EVENT_ESTABLISHED).param.ud;
  EXPECT_EQ(found.qp_num, server->qp->qp_num);
  EXPECT_EQ(found.qkey, RDMA_UDP_QKEY);

  rdma_cm_id* member = NewId(near_, RDMA_PS_UDP);
  Address group("239.1.2.3");
  Must(rdma_bind_addr(member, Address("127.0.0.1").get()));
  EXPECT_ERRNO(rdma_join_multicast(WithQp(member), Address("127.0.0.1").get(), this), EINVAL);
  Must(rdma_join_multicast(member, group.get(), this));
  EXPECT_EQ(Take(near_, RDMA_CM_EVENT_MULTICAST_JOIN).param.ud.private_data, this);
  EXPECT_EQ(rdma_leave_multicast(member, group.get()), 0);
  EXPECT_ERRNO(rdma_leave_multicast(member, group.get()), EADDRNOTAVAIL);
}

uint64_t MessagesReceived(ibv_context* context) {
  std::vector<spraynic_counter> counters(256);
  size_t count = 0;
  spraynic_query_counters(context, counters.data(), counters.size(), &count);
  counters.resize(count);
  return std::ranges::find(counters, std::string_view("rx_messages"), &spraynic_counter::name)
      ->value;
}

TEST_F(Rdmacm, AChildThatExitsSaysSoAndLeavesItsParentAlone) {
  rdma_cm_id* listener = Listener();
  const pid_t child = ForkClient(listener, [&] {
    rdma_destroy_id(listener);
    raise(SIGSTOP);
    std::exit(0);
  });
  rdma_cm_id* server = AcceptOne();
  Take(far_, RDMA_CM_EVENT_ESTABLISHED);
  waitpid(child, nullptr, WUNTRACED);
  const uint64_t before = MessagesReceived(server->verbs);
  kill(child, SIGCONT);
  Take(far_, RDMA_CM_EVENT_DISCONNECTED);
  EXPECT_GT(MessagesReceived(server->verbs), before);
  waitpid(child, nullptr, 0);
  Must(rdma_connect(WithQp(Routed("127.0.0.1", Port(listener))), nullptr));
  Take(far_, RDMA_CM_EVENT_CONNECT_REQUEST);
}

TEST_F(Rdmacm, AKilledChildLosesItsConnectionAndItsPort) {
  const pid_t child = ForkClient(Listener(), pause);
  rdma_cm_id* server = AcceptOne();
  Take(far_, RDMA_CM_EVENT_ESTABLISHED);
  EXPECT_ERRNO(rdma_bind_addr(NewId(near_), rdma_get_peer_addr(server)), EADDRINUSE);
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  Take(far_, RDMA_CM_EVENT_DISCONNECTED);
  EXPECT_EQ(rdma_bind_addr(NewId(near_), rdma_get_peer_addr(server)), 0);
}

}  // namespace
}  // namespace spraynic::rdmacm
