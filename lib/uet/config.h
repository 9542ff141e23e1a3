// The settings of UET. Both ends of a network must agree on the encapsulation and the protection.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "lib/uet/protection.h"
#include "lib/wire/envelope_writer.h"
#include "lib/wire/uet_packet.h"

namespace spraynic::uet {

enum class Delivery : uint8_t { kRud, kRod, kRudi, kUud };
constexpr bool UsesPdc(Delivery delivery) { return delivery <= Delivery::kRod; }

enum class Congestion : uint8_t { kNscc, kRccc, kBoth };
enum class Spraying : uint8_t { kOblivious, kBitmap, kReps, kMixed };

inline constexpr uint8_t kDefaultMpr = 8, kMaxMpr = 32;
inline constexpr uint32_t kMaxJob = 0xffffff;
// Max_ACK_Data_Size: a longer read is answered by requests in the return direction.
inline constexpr uint32_t kMaxAckData = 16;
// A target frees a PDC that was never closed after this much silence.
inline constexpr Nanos kOrphanTime = 60 * kSecond;

struct Config {
  bool uses_nscc() const { return congestion != Congestion::kRccc; }
  bool uses_rccc() const { return congestion != Congestion::kNscc; }
  uint32_t psn_range() const { return mpr * kPsnsPerMpr; }

  uint16_t udp_port = kDefaultUdpPort;
  bool ip_only = false;
  std::shared_ptr<Protection> protection;  // Null for the CRC trailer.
  uint32_t job = 1;

  // For traffic that must keep its order. Our targets carry out RUD in PSN order; ROD is for
  // others.
  Delivery ordered_delivery = Delivery::kRud;
  Congestion congestion = Congestion::kNscc;
  uint32_t first_window = 0;         // In packets; 0 for the largest window.
  std::optional<Spraying> spraying;  // Unset picks one to suit the EV mode.
  std::optional<EvMode> ev_mode;     // See Node::EvModeFor.
  uint32_t ev_count = 256;
  uint8_t mpr = kDefaultMpr;

  // Messages never interleave on a PDC, so flows that are busy at once get their own, up to this
  // many for each peer and mode.
  uint32_t pdcs_per_peer = 8;
  Nanos idle_time = 200 * kMillisecond;  // After which an initiator closes a PDC.
  // Set in every start PSN, which is otherwise random. Tests start near the end of the PSN space.
  uint32_t start_psn_bits = 0;
};

}  // namespace spraynic::uet
