// Prints the microseconds that a set-up call takes. Start it with `spraynic run`.
//
//   open      list the devices, open one and make a PD, for the first time in the process
//   register  1 GiB of memory that has been touched; the mean of 10
//   qp        create one, connect it to a QP of another host, and destroy it; the mean of 5,000
//   mrc-qp    the same through libmrc
#include <cstdio>
#include <string_view>

#include "tests/bench/verbs_rig.h"

namespace spraynic::bench {
namespace {

double TimeToOpen() {
  const double start = NowMicroseconds();
  const Device device;
  return NowMicroseconds() - start;
}

double TimeToRegister() {
  constexpr size_t kLength = 1 << 30;
  constexpr int kTimes = 10;
  const Device device;
  void* memory = Map(kLength, MAP_PRIVATE | MAP_POPULATE);
  double total = 0;
  for (int i = 0; i < kTimes; ++i) {
    const double start = NowMicroseconds();
    ibv_mr* region = Need(ibv_reg_mr(device.pd, memory, kLength, kWritable), "ibv_reg_mr");
    total += NowMicroseconds() - start;
    Need(ibv_dereg_mr(region) == 0, "ibv_dereg_mr");
  }
  return total / kTimes;
}

template <typename Api>
double TimeForQp() {
  constexpr int kTimes = 5000;
  constexpr uint32_t kDepth = 128;
  struct Board {
    ibv_gid gid;
    uint32_t qp;
    double mean;
  };
  const Team<Board> team(2);
  Board& board = team.board();
  team.Run([&](int rank) {
    const Device device;
    const Api api(device, kDepth);
    if (rank == 1) board = {device.gid, Api::NumberOf(api.Create(kDepth))};
    team.Meet();
    if (rank == 0) {
      const double start = NowMicroseconds();
      for (int i = 0; i < kTimes; ++i) {
        typename Api::Qp* qp = api.Create(kDepth);
        Connect<Api>(device, qp, board.gid, board.qp);
        Need(Api::Destroy(qp) == 0, "destroy_qp");
      }
      board.mean = (NowMicroseconds() - start) / kTimes;
    }
    team.Meet();
  });
  return board.mean;
}

double TimeOf(std::string_view call) {
  if (call == "open") return TimeToOpen();
  if (call == "register") return TimeToRegister();
  if (call == "qp") return TimeForQp<Verbs>();
  if (call == "mrc-qp") return TimeForQp<Libmrc>();
  errx(2, "give one of open, register, qp and mrc-qp");
}

}  // namespace
}  // namespace spraynic::bench

int main(int argc, char** argv) {
  std::printf("%g\n", spraynic::bench::TimeOf(argc == 2 ? argv[1] : ""));
}
