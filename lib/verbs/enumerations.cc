// The names and values of verbs enumerations. Programs and scripts match these texts.
#include <infiniband/verbs.h>

#include <algorithm>
#include <array>
#include <cstddef>

namespace {

template <size_t kCount>
const char* NameAt(const std::array<const char*, kCount>& names, int index) {
  return static_cast<size_t>(index) < kCount ? names[index] : "unknown";
}

struct Rate {
  int code;
  int mbps;      // The signalling rate.
  int multiple;  // Of 2.5 Gb/s, or -1 if verbs gives the rate none.
};

constexpr auto kRates = std::to_array<Rate>({
    {IBV_RATE_2_5_GBPS, 2'500, 1},        {IBV_RATE_5_GBPS, 5'000, 2},
    {IBV_RATE_10_GBPS, 10'000, 4},        {IBV_RATE_14_GBPS, 14'062, -1},
    {IBV_RATE_20_GBPS, 20'000, 8},        {IBV_RATE_25_GBPS, 25'781, -1},
    {IBV_RATE_28_GBPS, 28'125, 11},       {IBV_RATE_30_GBPS, 30'000, 12},
    {IBV_RATE_40_GBPS, 40'000, 16},       {IBV_RATE_50_GBPS, 53'125, 20},
    {IBV_RATE_56_GBPS, 56'250, -1},       {IBV_RATE_60_GBPS, 60'000, 24},
    {IBV_RATE_80_GBPS, 80'000, 32},       {IBV_RATE_100_GBPS, 103'125, -1},
    {IBV_RATE_112_GBPS, 112'500, -1},     {IBV_RATE_120_GBPS, 120'000, 48},
    {IBV_RATE_168_GBPS, 168'750, -1},     {IBV_RATE_200_GBPS, 206'250, -1},
    {IBV_RATE_300_GBPS, 309'375, -1},     {IBV_RATE_400_GBPS, 425'000, 160},
    {IBV_RATE_600_GBPS, 637'500, 240},    {IBV_RATE_800_GBPS, 850'000, 320},
    {IBV_RATE_1200_GBPS, 1'275'000, 480},
});

Rate RateWith(int Rate::* field, int value) {
  const auto found = std::ranges::find(kRates, value, field);
  return value > 0 && found != kRates.end() ? *found : Rate{IBV_RATE_MAX, -1, -1};
}

}  // namespace

const char* ibv_node_type_str(ibv_node_type node_type) {
  static constexpr std::array kNames = {"unknown",           "InfiniBand channel adapter",
                                        "InfiniBand switch", "InfiniBand router",
                                        "iWARP NIC",         "usNIC",
                                        "usNIC UDP",         "unspecified"};
  return NameAt(kNames, node_type);
}

const char* ibv_port_state_str(ibv_port_state port_state) {
  static constexpr std::array kNames = {"no state change (NOP)", "down", "init", "armed", "active",
                                        "active defer"};
  return NameAt(kNames, port_state);
}

const char* ibv_event_type_str(ibv_event_type event) {
  static constexpr std::array kNames = {"CQ error",
                                        "local work queue catastrophic error",
                                        "invalid request local work queue error",
                                        "local access violation work queue error",
                                        "communication established",
                                        "send queue drained",
                                        "path migrated",
                                        "path migration request error",
                                        "local catastrophic error",
                                        "port active",
                                        "port error",
                                        "LID change",
                                        "P_Key change",
                                        "SM change",
                                        "SRQ catastrophic error",
                                        "SRQ limit reached",
                                        "last WQE reached",
                                        "client reregistration",
                                        "GID table change",
                                        "WQ fatal"};
  return NameAt(kNames, event);
}

const char* ibv_wc_status_str(ibv_wc_status status) {
  static constexpr std::array kNames = {"success",
                                        "local length error",
                                        "local QP operation error",
                                        "local EE context operation error",
                                        "local protection error",
                                        "Work Request Flushed Error",
                                        "memory management operation error",
                                        "bad response error",
                                        "local access error",
                                        "remote invalid request error",
                                        "remote access error",
                                        "remote operation error",
                                        "transport retry counter exceeded",
                                        "RNR retry counter exceeded",
                                        "local RDD violation error",
                                        "remote invalid RD request",
                                        "aborted error",
                                        "invalid EE context number",
                                        "invalid EE context state",
                                        "fatal error",
                                        "response timeout error",
                                        "general error",
                                        "TM error",
                                        "TM software rendezvous"};
  return NameAt(kNames, status);
}

int ibv_rate_to_mult(ibv_rate rate) { return RateWith(&Rate::code, rate).multiple; }
int ibv_rate_to_mbps(ibv_rate rate) { return RateWith(&Rate::code, rate).mbps; }
ibv_rate mult_to_ibv_rate(int mult) { return ibv_rate(RateWith(&Rate::multiple, mult).code); }
ibv_rate mbps_to_ibv_rate(int mbps) { return ibv_rate(RateWith(&Rate::mbps, mbps).code); }
