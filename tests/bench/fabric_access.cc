// fabric_access PROVIDER write|read|atomic|echo|sparse|endpoint BYTES
//
// Repeats one libfabric operation with another process for 0.3 s, and prints millions a second.
// Providers other than spraynic use loopback.
//
//   write, read  are streamed, and so is an atomic, which is a fetching sum of 8 bytes
//   echo         is half of a ping-pong whose ends wait by fi_trywait and poll(2)
//   sparse       is the same with a millisecond between round trips, which is not counted
//   endpoint     makes and enables one, and closes it
#include <poll.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <string_view>

#include "tests/bench/team.h"
#include "tests/provider/rig.h"

namespace spraynic::bench {
namespace {

using testing::Ok;

constexpr double kWarmUpMicroseconds = 50'000, kRunMicroseconds = 300'000;

struct Board {
  std::array<testing::Name, 2> names;
  uint64_t address;
  uint64_t key;
  double rate;
  alignas(128) std::atomic<bool> done;
};

testing::Info InfoOf(const char* provider) {
  const testing::Info hints(fi_allocinfo(), fi_freeinfo);
  hints->caps = FI_MSG | FI_RMA | FI_ATOMIC;
  hints->ep_attr->type = FI_EP_RDM;
  hints->domain_attr->mr_mode = FI_MR_PROV_KEY | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED;
  hints->fabric_attr->prov_name = strdup(provider);
  if (std::string_view(provider) != "spraynic") hints->domain_attr->name = strdup("lo");
  fi_info* found = nullptr;
  Ok(fi_getinfo(fi_version(), nullptr, nullptr, 0, hints.get(), &found));
  return {found, fi_freeinfo};
}

class Side {
 public:
  Side(const char* provider, size_t size, fi_wait_obj wait)
      : rig_(InfoOf(provider)), size_(size), memory_(std::memset(Map(size, MAP_PRIVATE), 1, size)) {
    rig_.wait = wait;
    rig_.Open(0, FI_CQ_FORMAT_CONTEXT);
  }

  void Serve(const Team<Board>& team) {
    Board& board = team.board();
    const bool by_address = (rig_.info->domain_attr->mr_mode & FI_MR_VIRT_ADDR) != 0;
    board.names[1] = rig_.name();
    board.address = by_address ? reinterpret_cast<uintptr_t>(memory_) : 0;
    board.key = fi_mr_key(rig_.Register(memory_, size_));
    team.Meet();
    while (!board.done) Reap();
  }

  void Access(const Team<Board>& team, std::string_view operation) {
    Board& board = team.board();
    team.Meet();
    fi_addr_t to = FI_ADDR_NOTAVAIL;
    Ok(fi_av_insert(rig_.av, board.names[1].data(), 1, &to, 0, nullptr));
    const bool writes = operation == "write", reads = operation == "read";
    const uint64_t one = 1;
    const auto post = [&, address = board.address, key = board.key] {
      if (writes) return fi_write(rig_.ep, memory_, size_, nullptr, to, address, key, nullptr);
      if (reads) return fi_read(rig_.ep, memory_, size_, nullptr, to, address, key, nullptr);
      return fi_fetch_atomic(rig_.ep, &one, 1, nullptr, memory_, nullptr, to, address, key,
                             FI_UINT64, FI_SUM, nullptr);
    };
    Stream(post, kWarmUpMicroseconds);
    board.rate = Stream(post, kRunMicroseconds);
    board.done = true;
  }

  // Each message says whether another is to follow.
  void Echo(const Team<Board>& team, int rank, useconds_t pause) {
    Board& board = team.board();
    board.names[rank] = rig_.name();
    team.Meet();
    fi_addr_t to = FI_ADDR_NOTAVAIL;
    Ok(fi_av_insert(rig_.av, board.names[rank ^ 1].data(), 1, &to, 0, nullptr));
    Ok(fi_control(&rig_.cq->fid, FI_GETWAIT, &queue_.fd));
    uint64_t goes_on = 1;
    const auto send = [&] {
      ssize_t result = 0;
      while ((result = fi_inject(rig_.ep, &goes_on, sizeof goes_on, to)) == -FI_EAGAIN) Reap();
      Ok(result);
    };
    const auto bounce = [&] {
      Ok(fi_recv(rig_.ep, memory_, size_, nullptr, FI_ADDR_UNSPEC, nullptr));
      if (rank == 0) send();
      AwaitCompletion();
      std::memcpy(&goes_on, memory_, sizeof goes_on);
      if (rank == 1) send();
    };
    if (rank == 0) {
      Repeat(bounce, kWarmUpMicroseconds);
      board.rate = 2 * Repeat(bounce, kRunMicroseconds, pause);
      goes_on = 0;
    }
    do {
      bounce();
    } while (goes_on != 0);
  }

  double RateOfEndpoints() const {
    const auto life = [&] {
      fid_ep* endpoint = nullptr;
      Ok(fi_endpoint(rig_.domain, rig_.info.get(), &endpoint, nullptr));
      Ok(fi_ep_bind(endpoint, &rig_.av->fid, 0));
      Ok(fi_ep_bind(endpoint, &rig_.cq->fid, FI_TRANSMIT | FI_RECV));
      Ok(fi_enable(endpoint));
      Ok(fi_close(&endpoint->fid));
    };
    return Repeat(life, kRunMicroseconds);
  }

 private:
  template <typename Step>
  static double Repeat(const Step& step, double microseconds, useconds_t pause = 0) {
    double count = 0, spent = 0;
    for (const double end = NowMicroseconds() + microseconds; NowMicroseconds() < end; ++count) {
      if (pause != 0) usleep(pause);
      const double start = NowMicroseconds();
      step();
      spent += NowMicroseconds() - start;
    }
    return count / spent;
  }

  void AwaitCompletion() {
    for (fid_t queue = &rig_.cq->fid; Reap() == 0;) {
      if (fi_trywait(rig_.fabric, &queue, 1) == 0) poll(&queue_, 1, -1);
    }
  }

  size_t Reap() const {
    std::array<fi_cq_entry, 16> entries;
    const ssize_t count = fi_cq_read(rig_.cq, entries.data(), entries.size());
    if (count == -FI_EAGAIN) return 0;
    Ok(count);
    return count;
  }

  // Keeps perftest's 128 requests in flight, or 16 MiB if that is less.
  template <typename Post>
  double Stream(const Post& post, double microseconds) const {
    const size_t depth = std::clamp<size_t>((16 << 20) / size_, 2, 128);
    const double start = NowMicroseconds();
    size_t posted = 0, ended = 0;
    for (; NowMicroseconds() < start + microseconds; ended += Reap()) {
      for (ssize_t result = 0; posted - ended < depth && (result = post()) != -FI_EAGAIN;
           ++posted) {
        Ok(result);
      }
    }
    while (ended != posted) ended += Reap();
    return static_cast<double>(ended) / (NowMicroseconds() - start);
  }

  testing::Rig rig_;
  size_t size_;
  void* memory_;
  pollfd queue_{.events = POLLIN};
};

}  // namespace
}  // namespace spraynic::bench

// NOLINTNEXTLINE(bugprone-exception-escape): the message of an exception is the report.
int main(int argc, char** argv) {
  namespace bench = spraynic::bench;
  const size_t size = argc == 4 ? std::strtoull(argv[3], nullptr, 10) : 0;
  if (size < sizeof(uint64_t)) errx(2, "give a provider, an operation, and at least 8 bytes");
  const std::string_view operation = argv[2];
  const bool echoes = operation == "echo" || operation == "sparse";
  const bench::Team<bench::Board> team(2);
  team.Run([&](int rank) {
    bench::Side side(argv[1], size, echoes ? FI_WAIT_FD : FI_WAIT_NONE);
    if (echoes) {
      side.Echo(team, rank, operation == "sparse" ? 1000 : 0);
    } else if (operation != "endpoint") {
      rank == 0 ? side.Access(team, operation) : side.Serve(team);
    } else if (rank == 0) {
      team.board().rate = side.RateOfEndpoints();
    }
    team.Meet();
  });
  std::printf("%g\n", team.board().rate);
}
