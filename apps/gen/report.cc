#include "apps/gen/report.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace spraynic::gen {
namespace {

struct Quantile {
  const char* label;
  const char* key;
  double percent;
};

constexpr std::array<Quantile, 5> kQuantiles = {{{"p50", "p50", 50},
                                                 {"p90", "p90", 90},
                                                 {"p99", "p99", 99},
                                                 {"p99.9", "p999", 99.9},
                                                 {"max", "max", 100}}};

double Ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }
double Microseconds(Nanos time) { return Ratio(time, kMicrosecond); }
double Seconds(const SendTotals& sent) { return Ratio(sent.elapsed, kSecond); }
double GoodputGbps(const SendTotals& sent) { return Ratio(8.0 * sent.bytes, sent.elapsed); }
double MessageRate(const SendTotals& sent) { return Ratio(sent.messages, Seconds(sent)); }

double Share(const Statistics& statistics, const spraynic_plane& plane) {
  uint64_t total = 0;
  for (const spraynic_plane& each : statistics.planes) total += each.tx_bytes;
  return Ratio(plane.tx_bytes, total);
}

std::string Row(absl::string_view label, const absl::AlphaNum& value) {
  return absl::StrFormat("  %-16s%s\n", label, value.Piece());
}

std::string VerificationText(const ReceiveTotals& totals) {
  return Row("verified bytes", totals.verified_bytes) + Row("wrong bytes", totals.wrong_bytes);
}

std::string PlaneTable(const Statistics& statistics) {
  std::string table = absl::StrFormat("  %5s %5s %13s %16s %13s %7s\n", "plane", "link",
                                      "tx frames", "tx bytes", "rx frames", "share");
  int number = 0;
  for (const spraynic_plane& plane : statistics.planes) {
    absl::StrAppendFormat(&table, "  %5d %5s %13d %16d %13d %6.1f%%\n", number++,
                          plane.link_up != 0 ? "up" : "down", plane.tx_frames, plane.tx_bytes,
                          plane.rx_frames, 100 * Share(statistics, plane));
  }
  return table;
}

std::string AddressText(std::span<const uint8_t, 16> address) {
  if (std::ranges::count(address, 0) == std::ssize(address)) return "-";
  std::array<char, INET6_ADDRSTRLEN> text;
  return inet_ntop(AF_INET6, address.data(), text.data(), text.size());
}

}  // namespace

std::string ConfigText(const Device& device, const Traffic& traffic) {
  std::string text;
  for (const Setting& setting : Settings()) text += Row(setting.name, setting.format(traffic));
  return text + Row("transport", device.transport);
}

std::string StatisticsText(const Statistics& statistics) {
  const SendTotals& sent = statistics.sent;
  std::string latency;
  for (const Quantile& quantile : kQuantiles) {
    absl::StrAppendFormat(&latency, "%s%s %.1f", latency.empty() ? "" : "  ", quantile.label,
                          Microseconds(sent.latency.Percentile(quantile.percent)));
  }
  return absl::StrCat(Row("messages", sent.messages), Row("bytes", sent.bytes),
                      Row("time", absl::StrFormat("%.3f s", Seconds(sent))),
                      Row("goodput", absl::StrFormat("%.3f Gb/s", GoodputGbps(sent))),
                      Row("message rate", absl::StrFormat("%.0f /s", MessageRate(sent))),
                      Row("latency (us)", latency), Row("errors", statistics.Errors()),
                      VerificationText(statistics.received),
                      Row("retransmits", statistics.retransmits), "\n", PlaneTable(statistics));
}

Json StatisticsJson(const Device& device, const Traffic& traffic, const Statistics& statistics) {
  const SendTotals& sent = statistics.sent;
  Json latency;
  for (const Quantile& quantile : kQuantiles) {
    latency[quantile.key] = Microseconds(sent.latency.Percentile(quantile.percent));
  }
  Json planes = Json::array();
  for (const spraynic_plane& plane : statistics.planes) {
    planes.push_back({{"plane", planes.size()},
                      {"link_up", plane.link_up != 0},
                      {"tx_frames", plane.tx_frames},
                      {"tx_bytes", plane.tx_bytes},
                      {"rx_frames", plane.rx_frames},
                      {"share", Share(statistics, plane)}});
  }
  return {{"transport", device.transport},
          {"op", NameOf(traffic.OpInUse())},
          {"size", traffic.MessageSize()},
          {"depth", traffic.InFlightLimit()},
          {"qps", traffic.qps},
          {"verify", traffic.verify},
          {"messages", sent.messages},
          {"bytes", sent.bytes},
          {"seconds", Seconds(sent)},
          {"goodput_gbps", GoodputGbps(sent)},
          {"messages_per_second", MessageRate(sent)},
          {"latency_us", latency},
          {"errors", statistics.Errors()},
          {"verified_bytes", statistics.received.verified_bytes},
          {"wrong_bytes", statistics.received.wrong_bytes},
          {"retransmits", statistics.retransmits},
          {"planes", planes}};
}

std::string ReceivedText(const Device& device, const ReceiveTotals& totals) {
  return absl::StrCat(Row("messages", device.Counter("rx_messages")),
                      Row("bytes", device.Counter("rx_payload_bytes")),
                      Row("errors", totals.wrong_messages), VerificationText(totals));
}

Json ReceivedJson(const Device& device, const ReceiveTotals& totals) {
  return {{"messages", device.Counter("rx_messages")},
          {"bytes", device.Counter("rx_payload_bytes")},
          {"errors", totals.wrong_messages},
          {"verified_bytes", totals.verified_bytes},
          {"wrong_bytes", totals.wrong_bytes}};
}

absl::StatusOr<std::string> QpTable(const Endpoint& endpoint) {
  std::string table = absl::StrFormat("  %4s %8s %10s %10s %7s %10s %10s %9s %11s %7s\n", "qp",
                                      "qpn", "next psn", "acked psn", "window", "cwnd", "in flight",
                                      "rtt (us)", "retransmits", "state B");
  for (uint32_t index = 0; index < endpoint.traffic().qps; ++index) {
    spraynic_qp_status qp{};
    if (const int error = spraynic_query_qp(endpoint.qp(index), &qp)) {
      return absl::ErrnoToStatus(error, absl::StrCat("cannot query QP ", index));
    }
    const auto field = [&qp](const absl::AlphaNum& value, bool present = true) {
      return std::string(present && qp.window_packets != 0 ? value.Piece() : "-");
    };
    absl::StrAppendFormat(
        &table, "  %4d %#8x %10s %10s %7s %10s %10s %9s %11d %7d\n", index,
        endpoint.qp(index)->qp_num, field(qp.next_psn), field(qp.acked_psn),
        field(qp.window_packets), field(qp.congestion_window, qp.congestion_window != 0),
        field(qp.inflight), field(absl::StrFormat("%.1f", Microseconds(qp.rtt_ns))), qp.retransmits,
        qp.state_bytes);
  }
  if (endpoint.device().transport != "uet") return table;
  return table +
         "  All but the retransmits are of the QP's PDC, which QPs share. An idle QP has none.\n";
}

std::string EvTable(ibv_qp* qp) {
  constexpr std::array<const char*, 4> kStates = {"good", "skip", "assumed bad", "denied"};
  std::array<int, kStates.size()> counts{};
  std::string table = absl::StrFormat("  %5s %10s %5s  %-11s  %-32s %s\n", "ev", "entropy", "plane",
                                      "state", "uSIDs", "SRH segment");
  int number = 0;
  for (const spraynic_ev& ev : QueryAll(spraynic_query_evs, qp)) {
    ++counts.at(ev.state);
    absl::StrAppendFormat(&table, "  %5d 0x%08x %5d  %-11s  %-32s %s\n", number++, ev.entropy,
                          ev.plane, kStates.at(ev.state), AddressText(ev.usids),
                          AddressText(ev.segment));
  }
  absl::StrAppend(&table, "  ", number, " EVs");
  for (size_t state = 0; state < kStates.size(); ++state) {
    absl::StrAppend(&table, state == 0 ? ": " : ", ", counts[state], " ", kStates[state]);
  }
  return table + "\n";
}

}  // namespace spraynic::gen
