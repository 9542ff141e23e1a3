// librdmacm from many threads.
#include <fcntl.h>
#include <rdma/rdma_verbs.h>

#include <atomic>

#include "lib/rdmacm/socket_address.h"
#include "tests/threads/together.h"
#include "tests/verbs/loopback.h"

namespace spraynic::testing {
namespace {

// Two threads take the server's events from one channel, and each destroys IDs that the other made.
class ThreadedCm : public ::testing::Test {
 protected:
  static constexpr int kRounds = 12;

  ThreadedCm() {
    EXPECT_EQ(fcntl(channel_->fd, F_SETFL, O_NONBLOCK), 0);
    EXPECT_EQ(rdma_create_id(channel_, &listener_, nullptr, RDMA_PS_TCP), 0);
    EXPECT_EQ(rdma_listen(listener_, 0), 0);
    for (std::jthread& server : servers_) server = Meanwhile([this] { Serve(); });
  }
  ~ThreadedCm() override {
    EXPECT_TRUE(Eventually([this] { return open_ == 0; }));
    servers_ = {};
    rdma_destroy_id(listener_);
    rdma_destroy_event_channel(channel_);
  }

  static void GiveQp(rdma_cm_id* id) {
    ibv_qp_init_attr request{.cap = {2, 2, 1, 1, 8}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1};
    ASSERT_EQ(rdma_create_qp(id, nullptr, &request), 0);
  }

  // A synchronous ID, ready to connect.
  rdma_cm_id* NewClient() const {
    rdma_cm_id* id = nullptr;
    sockaddr_storage server =
        rdmacm::SocketAddress(AF_INET, rdmacm::Loopback(true), ntohs(rdma_get_src_port(listener_)));
    EXPECT_EQ(rdma_create_id(nullptr, &id, nullptr, RDMA_PS_TCP), 0);
    EXPECT_EQ(rdma_resolve_addr(id, nullptr, reinterpret_cast<sockaddr*>(&server), 100), 0);
    EXPECT_EQ(rdma_resolve_route(id, 100), 0);
    GiveQp(id);
    return id;
  }

  std::atomic<int> received_ = 0;

 private:
  void Serve() {
    for (rdma_cm_event* event = nullptr; rdma_get_cm_event(channel_, &event) == 0;) {
      rdma_cm_id* id = event->id;
      const rdma_cm_event_type type = event->event;
      if (type == RDMA_CM_EVENT_CONNECT_REQUEST) Accept(id);
      rdma_ack_cm_event(event);
      if (type == RDMA_CM_EVENT_DISCONNECTED || type == RDMA_CM_EVENT_REJECTED) Close(id);
    }
  }

  // The other thread may hear that the client has given up before this one has accepted.
  void Accept(rdma_cm_id* id) {
    ++open_;
    GiveQp(id);
    EXPECT_EQ(rdma_post_recvv(id, nullptr, nullptr, 0), 0);
    rdma_accept(id, nullptr);
    std::atomic_ref(id->context).store(id, std::memory_order_release);
  }

  void Close(rdma_cm_id* id) {
    while (std::atomic_ref(id->context).load(std::memory_order_acquire) == nullptr) {
      std::this_thread::yield();
    }
    ibv_wc completion{};
    if (ibv_poll_cq(id->recv_cq, 1, &completion) == 1 && completion.status == IBV_WC_SUCCESS) {
      ++received_;
    }
    rdma_destroy_ep(id);
    --open_;
  }

  rdma_event_channel* channel_ = Made(rdma_create_event_channel());
  rdma_cm_id* listener_ = nullptr;
  std::atomic<int> open_ = 0;
  std::array<std::jthread, 2> servers_;
};

TEST_F(ThreadedCm, ConnectSendAndLeave) {
  Together(kThreads, [&](int) {
    for (int round = 0; round < kRounds; ++round) {
      rdma_cm_id* id = NewClient();
      ASSERT_EQ(rdma_connect(id, nullptr), 0);
      ASSERT_EQ(rdma_post_sendv(id, nullptr, nullptr, 0, 0), 0);
      ibv_wc completion{};
      ASSERT_EQ(rdma_get_send_comp(id, &completion), 1);
      EXPECT_EQ(completion.status, IBV_WC_SUCCESS);
      rdma_destroy_ep(id);
    }
  });
  EXPECT_TRUE(Eventually([&] { return received_ == kThreads * kRounds; })) << received_;
}

TEST_F(ThreadedCm, GiveUpAtEachStageOfConnecting) {
  rdma_event_channel* unread = Made(rdma_create_event_channel());
  Together(kThreads, [&](int) {
    for (int round = 0; round < kRounds; ++round) {
      rdma_cm_id* id = NewClient();
      ASSERT_EQ(rdma_migrate_id(id, unread), 0);
      ASSERT_EQ(rdma_connect(id, nullptr), 0);
      std::this_thread::sleep_for(std::chrono::microseconds(round * round * 50));
      rdma_destroy_ep(id);
    }
  });
  EXPECT_FALSE(Readable(unread->fd));
  rdma_destroy_event_channel(unread);
}

}  // namespace
}  // namespace spraynic::testing
