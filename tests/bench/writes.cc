// Sends RDMA writes for 0.3 s between pairs of processes, and prints millions of messages a second
// over all pairs. Start it with `spraynic run`.
//
//   --size=BYTES    of each message. All of them use one buffer, so only the NIC's own state grows
//   --offset=BYTES  of the source from a page boundary; the target's is three times that
//   --qps=N         busy QPs, each with at least one request in flight
//   --idle=N        more QPs, which carry one message before the clock starts
//   --processes=N   an even number; senders are on core 0 and targets on core 1
//   --events        senders wait for completion events, and targets sleep
//   --libmrc        in place of verbs
//   --probe         also send one 8-byte write after another on a QP of their own, and print only
//                   the 99th percentile of their time from post to completion, in µs
#include <getopt.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <span>
#include <vector>

#include "tests/bench/verbs_rig.h"

namespace spraynic::bench {
namespace {

constexpr uint32_t kMostQps = 32'768, kMostProcesses = 64, kProbeSize = 8;
constexpr double kWarmUpMicroseconds = 20'000, kRunMicroseconds = 300'000;

struct Options {
  uint32_t size = 1 << 20, offset = 0, qps = 1, idle = 0, processes = 2;
  bool events = false, libmrc = false, probe = false;

  // The busy ones come first, and the probe's is the last.
  uint32_t all_qps() const { return qps + idle + (probe ? 1 : 0); }
  // Over all QPs, perftest's 128 requests or 16 MiB, whichever is less.
  uint32_t depth() const { return std::max(1U, std::clamp((16U << 20) / size, 2U, 128U) / qps); }
};

// What one process tells the others.
struct Notice {
  ibv_gid gid;
  uint64_t address;
  uint32_t key;
  std::array<uint32_t, kMostQps> qps;
  uint64_t messages;
  double start, end, probe_p99;
  alignas(128) std::atomic<bool> done;
};

using Writers = Team<std::array<Notice, kMostProcesses>>;

template <typename Api>
class Writer {
 public:
  Writer(const Options& options, const Writers& team, int rank)
      : options_(options), team_(team), own_(team.board()[rank]), peer_(team.board()[rank ^ 1]) {
    const uint32_t offset = options.offset * (rank % 2 == 0 ? 1 : 3);
    const size_t length = size_t{offset} + std::max(options.size, kProbeSize);
    void* memory = std::memset(Map(length, MAP_PRIVATE), rank + 1, length);
    const ibv_mr* region = Need(ibv_reg_mr(device_.pd, memory, length, kWritable), "ibv_reg_mr");
    local_key_ = region->lkey;
    own_.gid = device_.gid;
    own_.address = reinterpret_cast<uintptr_t>(memory) + offset;
    own_.key = region->rkey;
    for (uint32_t i = 0; i < options.all_qps(); ++i) {
      qps_.push_back(api_.Create(i < options.qps ? options.depth() : 1));
      own_.qps[i] = Api::NumberOf(qps_.back());
    }
    team.Meet();
    for (uint32_t i = 0; i < qps_.size(); ++i) Connect<Api>(qps_[i], peer_.gid, peer_.qps[i]);
    team.Meet();
  }

  void Send() {
    for (uint32_t qp = 0; qp < qps_.size(); ++qp) {
      while (in_flight_ >= 64) Reap();
      Post(qp, kProbeSize);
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
    team_.Meet();
  }

  void Serve() {
    while (!options_.events && !peer_.done) api_.Poll(1, completions_.data());
    team_.Meet();
  }

 private:
  void Post(uint32_t qp, uint32_t size) {
    ibv_sge data{own_.address, size, local_key_};
    ibv_send_wr request{.wr_id = qp,
                        .sg_list = &data,
                        .num_sge = 1,
                        .opcode = IBV_WR_RDMA_WRITE,
                        .send_flags = IBV_SEND_SIGNALED};
    request.wr.rdma = {peer_.address, peer_.key};
    Need(Api::Post(qps_[qp], &request) == 0, "post_send");
    ++in_flight_;
  }

  void PostProbe() {
    probe_posted_ = NowMicroseconds();
    Post(qps_.size() - 1, kProbeSize);
  }

  // Waits for at least one completion.
  std::span<const ibv_wc> Reap() {
    int count = 0;
    for (bool armed = false; (count = api_.Poll(completions_.size(), completions_.data())) == 0;) {
      if (!options_.events) continue;
      armed ? api_.Sleep() : api_.Arm();
      armed = !armed;
    }
    Need(count > 0, "poll_cq");
    in_flight_ -= count;
    const auto reaped = std::span(completions_).first(count);
    for (const ibv_wc& each : reaped) {
      if (each.status != IBV_WC_SUCCESS)
        errx(1, "a write failed: %s", ibv_wc_status_str(each.status));
    }
    return reaped;
  }

  // Keeps the busy QPs full for that long, and then lets them drain. Returns their messages.
  uint64_t Stream(double microseconds) {
    const double deadline = NowMicroseconds() + microseconds;
    uint64_t messages = 0;
    for (uint32_t i = 0; i < options_.qps * options_.depth(); ++i) {
      Post(i % options_.qps, options_.size);
    }
    if (options_.probe) PostProbe();
    while (in_flight_ > 0) {
      const std::span<const ibv_wc> reaped = Reap();
      const double now = NowMicroseconds();
      for (const ibv_wc& each : reaped) {
        if (each.wr_id < options_.qps) {
          ++messages;
          if (now < deadline) Post(each.wr_id, options_.size);
        } else {
          probe_times_.push_back(now - probe_posted_);
          if (now < deadline) PostProbe();
        }
      }
    }
    return messages;
  }

  const Options& options_;
  const Writers& team_;
  Notice& own_;
  const Notice& peer_;
  Device device_;
  Api api_{device_, static_cast<int>(options_.all_qps() + options_.qps * options_.depth())};
  std::vector<typename Api::Qp*> qps_;
  uint32_t local_key_ = 0, in_flight_ = 0;
  std::array<ibv_wc, 16> completions_{};
  double probe_posted_ = 0;
  std::vector<double> probe_times_;
};

template <typename Api>
void Play(const Options& options, const Writers& team, int rank) {
  Writer<Api> writer(options, team, rank);
  rank % 2 == 0 ? writer.Send() : writer.Serve();
}

Options Parse(int argc, char** argv) {
  constexpr std::array<option, 9> kKnown = {{{"size", required_argument, nullptr, 's'},
                                             {"offset", required_argument, nullptr, 'o'},
                                             {"qps", required_argument, nullptr, 'q'},
                                             {"idle", required_argument, nullptr, 'i'},
                                             {"processes", required_argument, nullptr, 'n'},
                                             {"events", no_argument, nullptr, 'e'},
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
    if (key == 's') options.size = number(1, 1 << 30);
    if (key == 'o') options.offset = number(0, 4095);
    if (key == 'q') options.qps = number(1, kMostQps / 2);
    if (key == 'i') options.idle = number(0, kMostQps / 2 - 1);
    if (key == 'n') options.processes = number(2, kMostProcesses) / 2 * 2;
    options.events |= key == 'e';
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
  const bench::Writers team(options.processes);
  const auto play = options.libmrc ? bench::Play<bench::Libmrc> : bench::Play<bench::Verbs>;
  team.Run([&](int rank) { play(options, team, rank); });

  double messages = 0, start = team.board()[0].start, end = 0;
  for (uint32_t rank = 0; rank < options.processes; rank += 2) {
    const bench::Notice& sender = team.board()[rank];
    messages += static_cast<double>(sender.messages);
    start = std::min(start, sender.start);
    end = std::max(end, sender.end);
  }
  std::printf("%g\n", options.probe ? team.board()[0].probe_p99 : messages / (end - start));
}
