// The rows that have a figure to reach, and then those that are only watched.
#include "absl/strings/str_cat.h"
#include "tests/bench/measures.h"

namespace spraynic::bench {
namespace {

const Words kAll = {"mrc", "uet", "roce"}, kSpraying = {"mrc", "uet"}, kWithSend = {"uet", "roce"};

// A row for each transport, which `make` need not name.
Group ByTransport(const std::string& name, const Words& transports,
                  const std::function<Row(const std::string&)>& make) {
  Group group{name};
  for (const std::string& transport : transports) {
    group.rows.push_back(make(transport));
    group.rows.back().name = transport;
  }
  return group;
}

Row Against(Measure ours, Measure yardstick, std::optional<double> target = std::nullopt) {
  return {.ours = std::move(ours), .yardsticks = {{std::move(yardstick), target}}};
}

Row Under(Measure ours, double target) { return {.ours = std::move(ours), .target = target}; }

Row WithLoss(const std::string& transport, const char* operation, double loss,
             std::optional<double> target = std::nullopt) {
  return Against(PerftestSpeed({{.transport = transport, .loss = loss}, operation}),
                 PerftestSpeed({{transport}, operation}), target);
}

Row BesideMrc(const char* operation) {
  return {operation, PerftestSpeed({{"uet"}, operation}), {{PerftestSpeed({{"mrc"}})}}};
}

Row WithQps(const std::string& transport, const char* option, double target) {
  return Against(StreamSpeed({transport}, 64 * kKiB, {option}), StreamSpeed({transport}, 64 * kKiB),
                 target);
}

Group AllreduceTarget(int ranks, double target) {
  Group group{absl::StrCat("target/allreduce-", ranks)};
  for (const char* layer : {"libfabric", "ucx"}) {
    for (const uint64_t size : {uint64_t{8}, 4 * kMiB}) {
      group.rows.push_back({absl::StrCat(layer, "/", SizeName(size)),
                            Allreduce(MpiRoute{layer}, ranks, size),
                            {{Allreduce({"tcp"}, ranks, size), target}}});
      if (ranks == 2 && size != 8) {
        group.rows.back().yardsticks.push_back({Allreduce({"vader"}, ranks, size)});
      }
    }
  }
  return group;
}

}  // namespace

// clang-format off
std::vector<Group> TargetGroups() {
  using T = const std::string&;
  return {
      ByTransport("target/write", kAll, [](T t) {
        return Row{"", PerftestSpeed({{t}}), {{RingCeiling(), 0.75}, {RingWithOwnRoutines()}}}; }),
      ByTransport("target/memif", kAll, [](T t) {
        return Row{"", PerftestSpeed({{t, Wire::kMemif}}),
                   {{BareMemif(), 0.85}, {BareMemifWithOwnCrc()}}}; }),
      ByTransport("target/rate", kAll, [](T t) {
        return Against(PerftestSpeed({{t}, "write", 8}, kMillionsPerSecond),
                       UcxSpeed({}, "tag_bw", 8, kMillionsPerSecond), 40); }),
      ByTransport("target/send-lat", kWithSend, [](T t) {
        return Against(PerftestLatency({{t}, "send", 8}), UcxLatency({}, "tag_lat"), 0.25); }),
      ByTransport("target/send-p99", kWithSend, [](T t) {
        return Against(PerftestP99({{t}, "send", 8}), UcxLatency({}, "tag_lat"), 0.5); }),
      ByTransport("target/write-lat", kAll, [](T t) {
        return Against(PerftestLatency({{t}, "write", 8}), UcxLatency({}, "ucp_put_lat"), 0.5); }),
      ByTransport("target/loss-1", kSpraying, [](T t) { return WithLoss(t, "write", 0.01, 0.9); }),
      ByTransport("target/loss-5", kSpraying, [](T t) { return WithLoss(t, "write", 0.05, 0.7); }),
      ByTransport("target/busy-qps", kAll, [](T t) { return WithQps(t, "--qps=10000", 0.7); }),
      ByTransport("target/idle-qps", kAll, [](T t) { return WithQps(t, "--idle=10000", 0.98); }),
      ByTransport("target/behind-bulk", kAll, [](T t) { return Under(P99BehindBulk({t}), 50); }),
      AllreduceTarget(2, 0.5),
      AllreduceTarget(16, 1),
      ByTransport("target/qp", kAll, [](T t) {
        return Under(SetupCall({t}, "qp", "create, connect and destroy a QP"), 20); }),
      {"target", {{"register", SetupCall({}, "register", "register 1GiB"), {}, 1000},
                  {"open", SetupCall({}, "open", "open a device")}}},
  };
}

std::vector<Group> OtherGroups() {
  using T = const std::string&;
  return {
      ByTransport("tcp", kAll, [](T t) {
        return Row{"", PerftestSpeed({{t}}), {{KernelTcp("cubic")}, {KernelTcp("reno")}}}; }),
      {"uet-beside-mrc", {BesideMrc("write"), BesideMrc("send"), BesideMrc("read")}},
      ByTransport("send-loss-1", {"uet"}, [](T t) { return WithLoss(t, "send", 0.01); }),
      ByTransport("send-loss-5", {"uet"}, [](T t) { return WithLoss(t, "send", 0.05); }),
      ByTransport("encrypted", {"uet"}, [](T t) {
        return Against(PerftestSpeed({{.transport = t, .encrypted = true}}), OpenSslSpeed()); }),
      {"switch", {{"memif", SwitchOnMemif(), {{TestpmdOnMemif()}}},
                  {"function", ForwardingFunction()}}},
      {"footprint", {{"peers", KnownPeers()}, {"devinfo", Devinfo()}, {"idle", IdleProcess()}}},
  };
}
// clang-format on

}  // namespace spraynic::bench
