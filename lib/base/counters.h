// Every counter of a NIC, in one list that the data path, `spraynic stat` and the API share.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "lib/base/ports.h"

namespace spraynic {

// clang-format off
#define SPRAYNIC_COUNTERS(X) \
  X(kTxDataPackets, "tx_data_packets", "Write packets sent, retransmissions included") \
  X(kTxPayloadBytes, "tx_payload_bytes", "Payload bytes sent for the first time") \
  X(kTxMessages, "tx_messages", "Work requests that the peer acknowledged") \
  X(kTxRetransmits, "tx_retransmits", "Write packets sent again") \
  X(kTxSacks, "tx_sacks", "SACKs sent") \
  X(kTxNacks, "tx_nacks", "Reliability NACKs sent") \
  X(kTxAcks, "tx_acks", "Transport ACKs sent") \
  X(kTxNaks, "tx_naks", "Transport NAKs sent") \
  X(kTxProbes, "tx_probes", "Reliability probes sent") \
  X(kTxEndpointRequests, "tx_endpoint_requests", "EV probes and port status updates sent") \
  X(kTxDropped, "tx_dropped", "Frames that the driver had no room or no link for") \
  X(kRxDataPackets, "rx_data_packets", "Write packets accepted") \
  X(kRxPayloadBytes, "rx_payload_bytes", "Payload bytes placed in memory") \
  X(kRxMessages, "rx_messages", "Writes received whole") \
  X(kRxOutOfOrder, "rx_out_of_order", "Write packets that overtook an earlier one") \
  X(kRxHeld, "rx_held", "Write packets kept back until their turn") \
  X(kRxDuplicates, "rx_duplicates", "Write packets received before") \
  X(kRxEcnMarked, "rx_ecn_marked", "Write packets marked as congested") \
  X(kRxTrimmed, "rx_trimmed", "Packets that a switch trimmed") \
  X(kRxSacks, "rx_sacks", "SACKs received") \
  X(kRxNacks, "rx_nacks", "Reliability NACKs received") \
  X(kRxAcks, "rx_acks", "Transport ACKs received") \
  X(kRxNaks, "rx_naks", "Transport NAKs received") \
  X(kRxProbes, "rx_probes", "Reliability probes received") \
  X(kRxEndpointRequests, "rx_endpoint_requests", "EV probes and port status updates received") \
  X(kRxEndpointResponses, "rx_endpoint_responses", "Answers to those received") \
  X(kRxMissingMpr, "rx_missing_mpr", "SACKs with no MPR although dynamic MPR is on") \
  X(kDropMalformed, "drop_malformed", "Frames cut short or with impossible headers") \
  X(kDropOtherProtocol, "drop_other_protocol", "Frames that are not MRC") \
  X(kDropOtherAddress, "drop_other_address", "Frames for another IP address") \
  X(kDropBadIcrc, "drop_bad_icrc", "Frames that failed the ICRC") \
  X(kDropBadPkey, "drop_bad_pkey", "Frames of another partition") \
  X(kDropUnknownQp, "drop_unknown_qp", "Frames for a QP that does not exist or is not ready") \
  X(kDropWrongPeer, "drop_wrong_peer", "Frames from an address that is not the QP's peer") \
  X(kDropOutOfWindow, "drop_out_of_window", "Write packets beyond the PSN window") \
  X(kDropGhostAck, "drop_ghost_ack", "Acknowledgements of packets never sent") \
  X(kDropNoBuffer, "drop_no_buffer", "Early packets refused for lack of reorder memory") \
  X(kLossesInferred, "losses_inferred", "Packets that SACKs or probes showed to be lost") \
  X(kSpuriousLosses, "spurious_losses", "Packets taken for lost that were only late") \
  X(kTimeouts, "timeouts", "Expiries of the local ACK timer") \
  X(kEvsRetired, "evs_retired", "Times that an EV was assumed bad") \
  X(kEvsRestored, "evs_restored", "Times that probes brought an EV back") \
  X(kAccessErrors, "access_errors", "Writes refused for their key, range or rights") \
  X(kQpErrors, "qp_errors", "QPs that a fault put in the error state")
// clang-format on

enum class Counter : uint8_t {
#define SPRAYNIC_COUNTER_ID(id, name, help) id,
  SPRAYNIC_COUNTERS(SPRAYNIC_COUNTER_ID)
#undef SPRAYNIC_COUNTER_ID
      kCount
};

inline constexpr size_t kCounterCount = static_cast<size_t>(Counter::kCount);

const char* CounterName(Counter counter);
const char* CounterHelp(Counter counter);

// A count with one writer at a time, which other threads and processes may read. Adding takes no
// locked instruction.
class Tally {
 public:
  void Add(uint64_t amount = 1) { value_.store(value() + amount, std::memory_order_relaxed); }
  uint64_t value() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t> value_{0};
};

struct PortCounters {
  Tally tx_frames;
  Tally tx_bytes;
  Tally rx_frames;
  Tally rx_bytes;
};

// Holds no pointers, so it can live in shared memory.
struct Counters {
  void Add(Counter counter, uint64_t amount = 1) { all[static_cast<size_t>(counter)].Add(amount); }
  uint64_t operator[](Counter counter) const { return all[static_cast<size_t>(counter)].value(); }

  std::array<Tally, kCounterCount> all;
  std::array<PortCounters, kMaxPorts> ports;
};

}  // namespace spraynic
