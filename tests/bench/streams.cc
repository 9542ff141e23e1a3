// Streams one RDMA operation for 0.3 s between pairs of processes, and prints millions of messages
// a second over all pairs. Start it with `spraynic run`.
//
//   --operation=OP  write, send, read or atomic, which is a fetching sum of 8 bytes
//   --size=BYTES    of each message. All of them use one buffer, so only the NIC's own state grows
//   --offset=BYTES  of the source from a page boundary; the target's is three times that
//   --qps=N         busy QPs, each with at least one request in flight
//   --idle=N        more QPs, which carry one message before the clock starts
//   --processes=N   an even number; senders are on core 0 and targets on core 1
//   --both-ways     each target is a sender too
//   --events        wait for completion events. A target that has no completions to take sleeps
//   --descriptor    the same, by poll(2) on the channel as an event loop does
//   --side=N        start only the senders (0) or only the targets (1), for a device on a port
//   --board=FILE    where those two meet
//   --libmrc        in place of verbs
//   --probe         also send one 8-byte write after another on a QP of their own, and print only
//                   the 99th percentile of their time from post to completion, in µs
#include <getopt.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "tests/bench/verbs_rig.h"

namespace spraynic::bench {
namespace {

constexpr uint32_t kMostQps = 32'768, kMostProcesses = 64, kProbeSize = 8;
constexpr double kWarmUpMicroseconds = 20'000, kRunMicroseconds = 300'000;

struct Options {
  uint32_t size = 1 << 20, offset = 0, qps = 1, idle = 0, processes = 2;
  ibv_wr_opcode opcode = IBV_WR_RDMA_WRITE;
  bool both_ways = false, events = false, descriptor = false, libmrc = false, probe = false;
  std::optional<int> side;
  const char* board = nullptr;

  // The busy ones come first, and the probe's is the last.
  uint32_t all_qps() const { return qps + idle + (probe ? 1 : 0); }
  // Over all QPs, perftest's 128 requests or 16 MiB, whichever is less.
  uint32_t depth() const { return std::max(1U, std::clamp((16U << 20) / size, 2U, 128U) / qps); }
  // In perftest's proportion.
  uint32_t receive_depth() const { return opcode == IBV_WR_SEND ? 4 * depth() : 0; }
  bool Sends(int rank) const { return both_ways || rank % 2 == 0; }
};

// What one process tells the others.
struct Notice {
  struct Buffer {
    uint64_t address;
    uint32_t local_key, remote_key;
  };

  ibv_gid gid;
  Buffer source, sink;
  std::array<uint32_t, kMostQps> qps;
  uint64_t messages;
  double start, end, probe_p99;
  alignas(128) std::atomic<bool> done;
};

using Streams = Team<std::array<Notice, kMostProcesses>>;

template <typename Api>
class End {
 public:
  End(const Options& options, const Streams& team, int rank)
      : options_(options), own_(team.board()[rank]), peer_(team.board()[rank ^ 1]) {
    const bool fetches = options.opcode != IBV_WR_RDMA_WRITE && options.opcode != IBV_WR_SEND;
    const bool gives = options.Sends(fetches ? rank ^ 1 : rank);
    const bool takes = options.Sends(fetches ? rank : rank ^ 1);
    own_.gid = device_.gid;
    own_.source = MakeBuffer(options.offset, gives ? options.size : 0);
    own_.sink = MakeBuffer(3 * options.offset, takes ? options.size : 0);
    for (uint32_t i = 0; i < options.all_qps(); ++i) {
      qps_.push_back(i < options.qps ? api_.Create(options.depth(), options.receive_depth())
                                     : api_.Create(1));
      own_.qps[i] = Api::NumberOf(qps_.back());
    }
    team.Meet();
    for (uint32_t i = 0; i < qps_.size(); ++i)
      Connect<Api>(device_, qps_[i], peer_.gid, peer_.qps[i]);
    receiving_ = options.opcode == IBV_WR_SEND && takes;
    for (uint32_t i = 0; receiving_ && i < options.qps * options.receive_depth(); ++i) {
      PostReceive(i % options.qps);
    }
    team.Meet();
  }

  void Send() {
    for (uint32_t qp = 0; qp < qps_.size(); ++qp) {
      while (in_flight_ >= 64) Reap();
      Post(qp, IBV_WR_RDMA_WRITE, kProbeSize);
    }
    while (in_flight_ > 0) Reap();
    Stream(kWarmUpMicroseconds);
    probe_times_.clear();
    own_.start = NowMicroseconds();
    own_.messages = Stream(kRunMicroseconds);
    own_.end = NowMicroseconds();
    std::ranges::sort(probe_times_);
    if (options_.probe) own_.probe_p99 = probe_times_[probe_times_.size() * 99 / 100];
    own_.done = true;
    // A target that waits for an event would not see the flag.
    if (options_.opcode == IBV_WR_SEND) Post(0, IBV_WR_SEND_WITH_IMM, kProbeSize);
    while (in_flight_ > 0) Reap();
  }

  // Until the peer has sent its last.
  void Serve() {
    while (receiving_) Reap();
    while (!options_.events && !peer_.done) api_.Poll(1, completions_.data());
  }

 private:
  Notice::Buffer MakeBuffer(uint32_t offset, uint32_t size) const {
    const size_t length = size_t{offset} + std::max(size, kProbeSize);
    void* memory = std::memset(Map(length, MAP_PRIVATE), 1, length);
    const ibv_mr* region = Need(ibv_reg_mr(device_.pd, memory, length, Api::kAccess), "ibv_reg_mr");
    return {reinterpret_cast<uintptr_t>(memory) + offset, region->lkey, region->rkey};
  }

  void Post(uint32_t qp, ibv_wr_opcode opcode, uint32_t size) {
    const bool is_atomic = opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
    const bool fetches = is_atomic || opcode == IBV_WR_RDMA_READ;
    const Notice::Buffer& local = fetches ? own_.sink : own_.source;
    const Notice::Buffer& remote = fetches ? peer_.source : peer_.sink;
    ibv_sge data{local.address, size, local.local_key};
    ibv_send_wr request{.wr_id = qp,
                        .sg_list = &data,
                        .num_sge = 1,
                        .opcode = opcode,
                        .send_flags = IBV_SEND_SIGNALED};
    if (is_atomic) {
      request.wr.atomic = {remote.address, 1, 0, remote.remote_key};
    } else {
      request.wr.rdma = {remote.address, remote.remote_key};
    }
    Need(Api::Post(qps_[qp], &request) == 0, "post_send");
    ++in_flight_;
  }

  void PostReceive(uint32_t qp) {
    ibv_sge room{own_.sink.address, std::max(options_.size, kProbeSize), own_.sink.local_key};
    ibv_recv_wr request{.wr_id = qp, .sg_list = &room, .num_sge = 1};
    Need(Api::Post(qps_[qp], &request) == 0, "post_recv");
  }

  void PostProbe() {
    probe_posted_ = NowMicroseconds();
    Post(qps_.size() - 1, IBV_WR_RDMA_WRITE, kProbeSize);
  }

  // Waits for at least one completion. Replaces the receives that ended, and returns the rest.
  std::span<const ibv_wc> Reap() {
    int count = 0;
    for (bool armed = false; (count = api_.Poll(completions_.size(), completions_.data())) == 0;) {
      if (!options_.events) continue;
      if (pollfd channel{api_.descriptor(), POLLIN}; armed && options_.descriptor)
        poll(&channel, 1, -1);
      armed ? api_.TakeEvent() : api_.Arm();
      armed = !armed;
    }
    Need(count > 0, "poll_cq");
    size_t sent = 0;
    for (const ibv_wc& each : std::span(completions_).first(count)) {
      if (each.status != IBV_WC_SUCCESS)
        errx(1, "a request failed: %s", ibv_wc_status_str(each.status));
      if (each.opcode != IBV_WC_RECV) {
        completions_[sent++].wr_id = each.wr_id;
      } else if ((each.wc_flags & IBV_WC_WITH_IMM) != 0) {
        receiving_ = false;
      } else {
        PostReceive(each.wr_id);
      }
    }
    in_flight_ -= sent;
    return std::span(completions_).first(sent);
  }

  // Keeps the busy QPs full for that long, and then lets them drain. Returns their messages.
  uint64_t Stream(double microseconds) {
    const double deadline = NowMicroseconds() + microseconds;
    uint64_t messages = 0;
    for (uint32_t i = 0; i < options_.qps * options_.depth(); ++i) {
      Post(i % options_.qps, options_.opcode, options_.size);
    }
    if (options_.probe) PostProbe();
    while (in_flight_ > 0) {
      const std::span<const ibv_wc> reaped = Reap();
      const double now = NowMicroseconds();
      for (const ibv_wc& each : reaped) {
        if (each.wr_id < options_.qps) {
          ++messages;
          if (now < deadline) Post(each.wr_id, options_.opcode, options_.size);
        } else {
          probe_times_.push_back(now - probe_posted_);
          if (now < deadline) PostProbe();
        }
      }
    }
    return messages;
  }

  const Options& options_;
  Notice& own_;
  const Notice& peer_;
  Device device_;
  Api api_{device_, static_cast<int>(options_.all_qps() +
                                     options_.qps * (options_.depth() + options_.receive_depth()))};
  std::vector<typename Api::Qp*> qps_;
  uint32_t in_flight_ = 0;
  bool receiving_ = false;
  std::array<ibv_wc, 16> completions_{};
  double probe_posted_ = 0;
  std::vector<double> probe_times_;
};

template <typename Api>
void Play(const Options& options, const Streams& team, int rank) {
  End<Api> end(options, team, rank);
  if (options.Sends(rank)) end.Send();
  if (options.Sends(rank ^ 1)) end.Serve();
  team.Meet();
}

ibv_wr_opcode OpcodeOf(std::string_view operation) {
  if (operation == "write") return IBV_WR_RDMA_WRITE;
  if (operation == "send") return IBV_WR_SEND;
  if (operation == "read") return IBV_WR_RDMA_READ;
  if (operation == "atomic") return IBV_WR_ATOMIC_FETCH_AND_ADD;
  errx(2, "the operation is one of write, send, read and atomic");
}

Options Parse(int argc, char** argv) {
  constexpr std::array<option, 14> kKnown = {{{"operation", required_argument, nullptr, 'x'},
                                              {"size", required_argument, nullptr, 's'},
                                              {"offset", required_argument, nullptr, 'o'},
                                              {"qps", required_argument, nullptr, 'q'},
                                              {"idle", required_argument, nullptr, 'i'},
                                              {"processes", required_argument, nullptr, 'n'},
                                              {"both-ways", no_argument, nullptr, 'b'},
                                              {"events", no_argument, nullptr, 'e'},
                                              {"descriptor", no_argument, nullptr, 'd'},
                                              {"side", required_argument, nullptr, 'c'},
                                              {"board", required_argument, nullptr, 'f'},
                                              {"libmrc", no_argument, nullptr, 'm'},
                                              {"probe", no_argument, nullptr, 'p'}}};
  Options options;
  for (int key = 0; (key = getopt_long(argc, argv, "", kKnown.data(), nullptr)) != -1;) {
    const auto number = [](uint32_t least, uint32_t most) -> uint32_t {
      char* end = nullptr;
      const uint64_t value = std::strtoull(optarg, &end, 10);
      if (*end != 0 || value < least || value > most)
        errx(2, "%s is not %u to %u", optarg, least, most);
      return value;
    };
    if (key == '?') std::exit(2);
    if (key == 'x') options.opcode = OpcodeOf(optarg);
    if (key == 's') options.size = number(1, 1 << 30);
    if (key == 'o') options.offset = number(0, 4095);
    if (key == 'q') options.qps = number(1, kMostQps / 2);
    if (key == 'i') options.idle = number(0, kMostQps / 2 - 1);
    if (key == 'n') options.processes = number(2, kMostProcesses) / 2 * 2;
    if (key == 'c') options.side = number(0, 1);
    if (key == 'f') options.board = optarg;
    options.both_ways |= key == 'b';
    options.events |= key == 'e' || key == 'd';
    options.descriptor |= key == 'd';
    options.libmrc |= key == 'm';
    options.probe |= key == 'p';
  }
  return options;
}

}  // namespace
}  // namespace spraynic::bench

int main(int argc, char** argv) {
  namespace bench = spraynic::bench;
  const bench::Options options = bench::Parse(argc, argv);
  const bench::Streams team(options.processes, options.board);
  const auto play = options.libmrc ? bench::Play<bench::Libmrc> : bench::Play<bench::Verbs>;
  team.Run([&](int rank) { play(options, team, rank); }, options.side);

  double messages = 0, start = team.board()[0].start, end = 0;
  for (uint32_t rank = 0; rank < options.processes; rank += options.both_ways ? 1 : 2) {
    const bench::Notice& sender = team.board()[rank];
    messages += static_cast<double>(sender.messages);
    start = std::min(start, sender.start);
    end = std::max(end, sender.end);
  }
  std::printf("%g\n", options.probe ? team.board()[0].probe_p99 : messages / (end - start));
}
