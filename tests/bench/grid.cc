// The grid, axis by axis: each group moves along one from a base cell, on one transport. That cell
// is 1 MiB writes, one way, through verbs on one polled QP, between two processes on a clean local
// fabric. cross.cc has the axes together.
#include <utility>

#include "absl/strings/str_cat.h"
#include "tests/bench/measures.h"

namespace spraynic::bench {
namespace {

using Sizes = std::vector<uint64_t>;

const Sizes kEverySize = {8,      64,         509,  4 * kKiB,  4 * kKiB + 1, 16 * kKiB,
                          65'521, 256 * kKiB, kMiB, 4'194'301, 32 * kMiB,    kGiB};
const Sizes kSomeSizes = {8, 509, 4 * kKiB + 1, 64 * kKiB, kMiB, 16 * kMiB, kGiB};
const Sizes kEndSizes = {8, kMiB};

// One row for each position, named by it.
Group Sweep(const std::string& name, const std::vector<double>& positions,
            const std::function<Row(double)>& make) {
  Group group{.name = name, .axis = Axis::kSteps};
  for (const double position : positions) {
    Row& row = group.rows.emplace_back(make(position));
    row.name = absl::StrCat(position);
    row.position = position;
  }
  return group;
}

Group SizeSweep(const std::string& name, const Sizes& sizes,
                const std::function<Row(uint64_t)>& make) {
  Group group{.name = name, .axis = Axis::kSizes};
  for (const uint64_t size : sizes) {
    Row& row = group.rows.emplace_back(make(size));
    row.name = SizeName(size);
    row.position = static_cast<double>(size);
  }
  return group;
}

Group Steps(const std::string& name, std::vector<Row> rows) {
  return {name, std::move(rows), Axis::kSteps};
}

Group Plotted(Group group, Plot plot, const std::string& transport) {
  group.plot = plot;
  group.legend = TransportTitle(transport);
  return group;
}

// A speed in Gb/s, beside the ceiling, or beside TCP if its messages are less than a packet.
Row Streaming(Measure ours, uint64_t size, const std::string& name = "") {
  return {
      name, std::move(ours), {{size < 4 * kKiB ? UcxSpeed({}, "tag_bw", size) : RingCeiling()}}};
}

Row OnWire(const std::string& transport, Wire wire) {
  const Path path{transport, wire};
  Row row{"", PerftestSpeed({path})};
  if (wire <= Wire::kMemif) {
    row.yardsticks = {{wire == Wire::kMemif ? BareMemif() : RingCeiling()}};
  } else {
    row.yardsticks = {{Testpmd(path)}, {KernelTcp("cubic", wire)}};
  }
  return row;
}

Row SmallMessages(const Path& path, const char* operation) {
  return {operation,
          PerftestSpeed({path, operation, 8}, kMillionsPerSecond),
          {{UcxSpeed({}, "tag_bw", 8, kMillionsPerSecond)}}};
}

// One row for each wire, named by it.
Group WireSweep(const std::string& name, const std::function<Row(Wire)>& make) {
  Group group{.name = name, .axis = Axis::kSteps};
  for (const Wire wire :
       {Wire::kLocalFabric, Wire::kMemif, Wire::kAfPacket, Wire::kAfXdp, Wire::kTap}) {
    group.rows.emplace_back(make(wire)).name = NameOf(wire);
  }
  return group;
}

// A clean fabric, between a lossy and a reordering one.
Group FaultSweep(const std::string& name, const std::string& transport,
                 const std::function<Row(const Path&)>& make) {
  Group group{.name = name, .axis = Axis::kSteps};
  group.rows.emplace_back(make({.transport = transport, .loss = 0.01})).name = "lossy";
  group.rows.emplace_back(make({transport})).name = "clean";
  group.rows.emplace_back(make({.transport = transport, .reorder = 0.05})).name = "reordered";
  return group;
}

// The axes that need only Write, which is all that MRC has.
std::vector<Group> WriteGroups(const std::string& t) {
  const std::vector<double> qps = {1, 10, 100, 1000, 10'000};
  const auto option = [](const char* name, double value) { return absl::StrCat(name, "=", value); };
  const auto bulk = [&](const Path& path, const Words& options = {}) {
    return Streaming(StreamSpeed(path, kMiB, options), kMiB);
  };
  std::vector<Group> groups = {
      // perftest does not get through 1 GiB messages in the time allowed to a run.
      Plotted(SizeSweep("size/" + t + "/write", kEverySize,
                        [&](uint64_t s) { return Streaming(StreamSpeed({t}, s), s); }),
              Plot::kSize, t),
      Sweep("offset/" + t + "/write", {0, 1, 61},
            [&](double bytes) { return bulk({t}, {option("--offset", bytes)}); }),
      Plotted(Sweep("qps/" + t + "/8B", qps,
                    [&](double n) {
                      return Row{"",
                                 StreamSpeed({t}, 8, {option("--qps", n)}, kMillionsPerSecond),
                                 {{UcxSpeed({}, "tag_bw", 8, kMillionsPerSecond)}}};
                    }),
              Plot::kQps, t),
      Sweep("qps/" + t + "/64KiB", qps,
            [&](double n) {
              return Streaming(StreamSpeed({t}, 64 * kKiB, {option("--qps", n)}), 64 * kKiB);
            }),
      WireSweep("wire/" + t, [&](Wire wire) { return OnWire(t, wire); }),
      WireSweep("wire-rate/" + t, [&](Wire wire) { return SmallMessages({t, wire}, "write"); }),
      WireSweep("wire-latency/" + t,
                [&](Wire wire) {
                  return Row{"",
                             PerftestLatency({{t, wire}, "write", 8}),
                             {{UcxLatency({}, "ucp_put_lat")}}};
                }),
      Plotted(Sweep("loss/" + t, {0, 0.1, 0.5, 1, 2, 5, 10},
                    [&](double percent) { return bulk({.transport = t, .loss = percent / 100}); }),
              Plot::kLoss, t),
      Sweep("reorder/" + t, {0, 1, 5, 25},
            [&](double percent) { return bulk({.transport = t, .reorder = percent / 100}); }),
      Sweep("processes/" + t + "/polling", {2, 4, 16},
            [&](double n) { return bulk({t}, {option("--processes", n)}); }),
      Sweep("processes/" + t + "/events", {2, 4, 16},
            [&](double n) { return bulk({t}, {option("--processes", n), "--events"}); }),
  };
  for (const uint64_t s : kEndSizes) {
    const std::string cell = absl::StrCat(t, "/", SizeName(s));
    groups.push_back(Steps("direction/" + cell,
                           {Streaming(PerftestSpeed({{t}, "write", s}), s, "one"),
                            Streaming(PerftestSpeed({{t}, "write", s, {"-b"}}), s, "both")}));
    groups.push_back(
        Steps("waiting/" + cell, {Streaming(StreamSpeed({t}, s), s, "polling"),
                                  Streaming(StreamSpeed({t}, s, {"--events"}), s, "events")}));
  }
  return groups;
}

Group MpiSizes(const std::string& name, const MpiRoute& route) {
  return SizeSweep(
      name + "/size", {8, 512, 4104, 64 * kKiB, 512 * kKiB, 4 * kMiB, 64 * kMiB, kGiB},
      [&](uint64_t s) { return Row{"", Allreduce(route, 2, s), {{Allreduce({"tcp"}, 2, s)}}}; });
}

// More ranks have more to do, so these are not neighbours: each is judged by its yardstick.
Group MpiRanks(const std::string& name, const MpiRoute& route) {
  Group group{name + "/ranks"};
  for (const int n : {2, 4, 16}) {
    group.rows.push_back(
        {absl::StrCat(n), Allreduce(route, n, 64 * kKiB), {{Allreduce({"tcp"}, n, 64 * kKiB)}}});
  }
  return group;
}

Group MpiFaults(const std::string& name, const MpiRoute& route) {
  return FaultSweep(name + "/faults", route.path.transport, [&](const Path& path) {
    return Row{
        "", Allreduce({route.layer, path}, 2, 512 * kKiB), {{Allreduce({"tcp"}, 2, 512 * kKiB)}}};
  });
}

// The axes that need Send, Read or atomics.
std::vector<Group> TwoSidedGroups(const std::string& t) {
  const auto sizes = [&](const char* operation) {
    return SizeSweep(absl::StrCat("size/", t, "/", operation), kSomeSizes, [&](uint64_t s) {
      return Streaming(StreamSpeed({t}, s, {"--operation", operation}), s);
    });
  };
  const auto offsets = [&](const char* operation) {
    return Sweep(absl::StrCat("offset/", t, "/", operation), {0, 1, 61}, [&](double bytes) {
      const Words options = {"--operation", operation, "--offset", absl::StrCat(bytes)};
      return Streaming(StreamSpeed({t}, kMiB, options), kMiB);
    });
  };
  const auto rate = [&](const char* operation) { return SmallMessages({t}, operation); };
  const auto latency = [&](const char* name, const Perftest& run, const char* test) {
    return Row{name, PerftestLatency(run), {{UcxLatency({}, test)}}};
  };
  const auto ucx_speed = [&](const char* test, uint64_t s) {
    return Row{test, UcxSpeed(Path{t}, test, s), {{UcxSpeed({}, test, s)}}};
  };
  const auto ucx_on = [](const Path& path) {
    return Row{"", UcxSpeed(path, "tag_bw", kMiB), {{UcxSpeed({}, "tag_bw", kMiB)}}};
  };
  const auto ucx_latency = [&](const char* test) {
    return Row{test, UcxLatency(Path{t}, test), {{UcxLatency({}, test)}}};
  };
  return {
      sizes("send"),
      sizes("read"),
      offsets("send"),
      offsets("read"),
      Steps("operation/" + t + "/rate",
            {rate("write"), rate("send"), rate("read"), rate("atomic")}),
      // A small ucp_get over TCP takes a millisecond, which would flatter us.
      Steps("operation/" + t + "/round-trip", {latency("read", {{t}, "read", 8}, "ucp_fadd"),
                                               latency("atomic", {{t}, "atomic", 8}, "ucp_fadd")}),
      Steps("waiting/" + t + "/latency", {latency("polling", {{t}, "send", 8}, "tag_lat"),
                                          latency("events", {{t}, "send", 8, {"-e"}}, "tag_lat")}),
      SizeSweep("ucx/" + t + "/size", kSomeSizes,
                [&](uint64_t s) { return ucx_speed("tag_bw", s); }),
      Steps("ucx/" + t + "/bulk", {ucx_speed("ucp_put_bw", kMiB), ucx_speed("ucp_get", kMiB)}),
      FaultSweep("ucx/" + t + "/faults", t, ucx_on),
      WireSweep("ucx/" + t + "/wire", [&](Wire wire) { return ucx_on({t, wire}); }),
      {"ucx/" + t + "/latency",
       {ucx_latency("tag_lat"), ucx_latency("ucp_put_lat"), ucx_latency("ucp_fadd")}},
      {"ucx/" + t, {{"sleeping", UcxSleepingLatency(Path{t}), {{UcxSleepingLatency({})}}}}},
      MpiSizes("mpi/ucx/" + t, {"ucx", {t}}),
      MpiRanks("mpi/ucx/" + t, {"ucx", {t}}),
      MpiFaults("mpi/ucx/" + t, {"ucx", {t}}),
  };
}

// libmrc has only MRC, and our libfabric provider only UET.
std::vector<Group> OwnInterfaceGroups() {
  const auto access = [](const char* operation, uint64_t s) {
    return Row{absl::StrCat(operation, "/", SizeName(s)),
               FabricAccess("spraynic", operation, s),
               {{FabricAccess("tcp;ofi_rxm", operation, s)}}};
  };
  const auto sizes = [&](const char* operation) {
    return SizeSweep(absl::StrCat("libfabric/uet/", operation),
                     {4 * kKiB + 1, 64 * kKiB, kMiB, 16 * kMiB, kGiB},
                     [&](uint64_t s) { return access(operation, s); });
  };
  const auto libmrc_on = [](const Path& path) {
    return Streaming(StreamSpeed(path, kMiB, {"--libmrc"}), kMiB);
  };
  const auto ping_pong_on = [](const Path& path) {
    return Row{"", FabricPingPong("spraynic", kMiB, path), {{FabricPingPong("tcp;ofi_rxm", kMiB)}}};
  };
  const auto one_at_a_time = [](const char* name, const char* operation) {
    return Row{name, FabricTime("spraynic", operation), {{FabricTime("tcp;ofi_rxm", operation)}}};
  };
  return {
      SizeSweep("libmrc/mrc", kSomeSizes,
                [](uint64_t s) { return Streaming(StreamSpeed({"mrc"}, s, {"--libmrc"}), s); }),
      SizeSweep("libfabric/uet", kSomeSizes,
                [](uint64_t s) {
                  Row row{"", FabricPingPong("spraynic", s), {{FabricPingPong("tcp;ofi_rxm", s)}}};
                  if (s == 8 || s == kMiB)
                    row.yardsticks.push_back({FabricPingPong("udp;ofi_rxd", s)});
                  return row;
                }),
      Steps("libfabric/uet/rate", {access("write", 8), access("read", 8), access("atomic", 8)}),
      FaultSweep("libmrc/mrc/faults", "mrc", libmrc_on),
      WireSweep("libmrc/mrc/wire", [&](Wire wire) { return libmrc_on({"mrc", wire}); }),
      FaultSweep("libfabric/uet/faults", "uet", ping_pong_on),
      WireSweep("libfabric/uet/wire", [&](Wire wire) { return ping_pong_on({"uet", wire}); }),
      sizes("write"),
      sizes("read"),
      {"libfabric/uet",
       {one_at_a_time("sleeping", "echo"), one_at_a_time("idle", "sparse"),
        one_at_a_time("endpoint", "endpoint")}},
      {"libmrc/mrc",
       {{"qp", SetupCall({"mrc"}, "mrc-qp", "create, connect and destroy a libmrc QP")}}},
      MpiSizes("mpi/libfabric/uet", {"libfabric"}),
      MpiRanks("mpi/libfabric/uet", {"libfabric"}),
      MpiFaults("mpi/libfabric/uet", {"libfabric"}),
  };
}

}  // namespace

std::vector<Group> GridGroups() {
  std::vector<Group> groups;
  for (const auto& part : {WriteGroups("mrc"), WriteGroups("uet"), WriteGroups("roce"),
                           TwoSidedGroups("uet"), TwoSidedGroups("roce"), OwnInterfaceGroups()}) {
    groups.insert(groups.end(), part.begin(), part.end());
  }
  for (Group& group : groups) group.name.insert(0, "grid/");
  return groups;
}

}  // namespace spraynic::bench
