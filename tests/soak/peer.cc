#include "tests/soak/peer.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <list>
#include <optional>
#include <stdexcept>
#include <string>

#include "absl/strings/str_cat.h"
#include "lib/base/random.h"
#include "lib/rdmacm/socket_address.h"
#include "tests/soak/stream.h"

namespace spraynic::testing {
namespace {

constexpr uint16_t kFirstPeerPort = 7000;

class Peer {
 public:
  Peer(const PeerPlan& plan, Scoreboard& board)
      : plan_(plan),
        board_(board),
        life_(row().life),
        random_(MixBits(plan.seed) + MixBits(plan.index) + life_),
        due_(plan.targets) {
    Require(fcntl(channel_->fd, F_SETFL, O_NONBLOCK), "fcntl");
    rdma_cm_id* listener = NewId();
    sockaddr_storage address = AddressOf(plan.index);
    Require(rdma_bind_addr(listener, reinterpret_cast<sockaddr*>(&address)), "rdma_bind_addr");
    Require(rdma_listen(listener, 0), "rdma_listen");
    row().listening_life = life_;
  }

  // False once it is to exit.
  bool TakeTurn() {
    std::erase_if(due_, [this](uint32_t target) { return Call(target); });
    for (rdma_cm_event* event = nullptr; rdma_get_cm_event(channel_, &event) == 0;) {
      Meet(*event);
      rdma_ack_cm_event(event);
    }
    links_.remove_if([this](Link& link) { return !Advance(link); });
    const bool sending = std::ranges::any_of(links_, &Stream::sends, &Link::stream);
    return row().exiting_life != life_ && (!plan_.once || sending || !due_.empty());
  }

  void Rest() const {
    pollfd watched{channel_->fd, POLLIN};
    poll(&watched, 1, plan_.pace / kMillisecond);
  }

 private:
  struct Link {
    Link(rdma_cm_id* id, bool sends, uint32_t other, uint32_t its_life)
        : stream(id, sends), peer(other), life(its_life) {
      id->context = this;
    }

    Stream stream;
    uint32_t peer;
    uint32_t life;
    std::optional<std::string> broken_by;
  };

  static sockaddr_storage AddressOf(uint32_t peer) {
    return rdmacm::SocketAddress(AF_INET, rdmacm::Loopback(true), kFirstPeerPort + peer);
  }
  static rdma_conn_param Offer(const Stream::Terms& terms) {
    return {&terms, sizeof terms, 4, 4, 0, 7, 7};
  }

  Scoreboard::Row& row() const { return board_.rows[plan_.index]; }

  rdma_cm_id* NewId() const {
    rdma_cm_id* id = nullptr;
    Require(rdma_create_id(channel_, &id, nullptr, RDMA_PS_TCP), "rdma_create_id");
    return id;
  }

  // False if the target does not listen yet.
  bool Call(uint32_t target) {
    const uint32_t life = board_.rows[target].life;
    if (board_.rows[target].listening_life != life) return false;
    rdma_cm_id* id = links_.emplace_back(NewId(), true, target, life).stream.id();
    sockaddr_storage address = AddressOf(target);
    Require(rdma_resolve_addr(id, nullptr, reinterpret_cast<sockaddr*>(&address), 0),
            "rdma_resolve_addr");
    return true;
  }

  void Connect(Stream& stream) {
    // Short ones keep the CM busy, and long ones wrap rings and windows.
    const uint32_t longest =
        random_.Chance(0.1) ? plan_.longest_stream : std::min(plan_.longest_stream, 100U);
    const Stream::Terms own =
        stream.Open({random_.Next(), 1 + random_.Below(longest), plan_.index, life_});
    rdma_conn_param offer = Offer(own);
    Require(rdma_connect(stream.id(), &offer), "rdma_connect");
  }

  void Accept(rdma_cm_id* id, const Stream::Terms& theirs) {
    Link& link = links_.emplace_back(id, false, theirs.peer, theirs.life);
    const Stream::Terms own = link.stream.Open({theirs.seed, theirs.length, plan_.index, life_});
    link.stream.Start(theirs);
    rdma_conn_param offer = Offer(own);
    if (rdma_accept(id, &offer) != 0) link.broken_by = "rdma_accept";
  }

  void Meet(const rdma_cm_event& event) {
    const auto terms = [&] {
      return LoadRaw<Stream::Terms>(static_cast<const uint8_t*>(event.param.conn.private_data));
    };
    auto* link = static_cast<Link*>(event.id->context);
    switch (event.event) {
      case RDMA_CM_EVENT_CONNECT_REQUEST:
        return Accept(event.id, terms());
      case RDMA_CM_EVENT_ADDR_RESOLVED:
        return Require(rdma_resolve_route(event.id, 0), "rdma_resolve_route");
      case RDMA_CM_EVENT_ROUTE_RESOLVED:
        return Connect(link->stream);
      case RDMA_CM_EVENT_ESTABLISHED:
        if (!link->stream.sends()) return;
        link->life = terms().life;
        return link->stream.Start(terms());
      default:
        link->broken_by = absl::StrCat(rdma_event_str(event.event), " with status ", event.status);
    }
  }

  // False once the link is done with.
  bool Advance(Link& link) {
    const Stream::Progress progress = link.stream.Advance();
    row().messages_from[link.peer] += progress.messages;
    row().bytes += progress.bytes;
    if (progress.status != IBV_WC_SUCCESS) link.broken_by = ibv_wc_status_str(progress.status);
    const bool sends = link.stream.sends(), finished = link.stream.finished();
    if (!link.broken_by && !(sends && finished)) return true;
    if (!finished && board_.rows[link.peer].life == link.life) {
      throw std::runtime_error(absl::StrCat("the stream ", sends ? "to" : "from", " peer ",
                                            link.peer, ", which lives, was broken by ",
                                            *link.broken_by));
    }
    if (sends && finished) ++row().streams_sent;
    if (sends && !(plan_.once && finished)) due_.push_back(link.peer);
    return false;
  }

  const PeerPlan& plan_;
  Scoreboard& board_;
  const uint32_t life_;
  Random random_;
  rdma_event_channel* const channel_ = rdma_create_event_channel();
  std::vector<uint32_t> due_;  // The targets to which it has no stream.
  std::list<Link> links_;
};

}  // namespace

std::shared_ptr<Scoreboard> Scoreboard::Create() {
  void* memory =
      mmap(nullptr, sizeof(Scoreboard), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  Require(memory == MAP_FAILED ? -1 : 0, "mmap");
  return {new (memory) Scoreboard, [](Scoreboard* board) { munmap(board, sizeof *board); }};
}

void RunPeer(const PeerPlan& plan, Scoreboard& board) {
  Peer peer(plan, board);
  while (peer.TakeTurn()) peer.Rest();
  ++board.rows[plan.index].life;
  std::exit(0);
}

}  // namespace spraynic::testing
