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
  X(kTxDataPackets, "tx_data_packets", "Data packets sent, retransmissions included") \
  X(kTxPayloadBytes, "tx_payload_bytes", "Payload bytes sent for the first time") \
  X(kTxMessages, "tx_messages", "Work requests completed") \
  X(kTxRetransmits, "tx_retransmits", "Data packets sent again") \
  X(kTxSacks, "tx_sacks", "SACKs sent") \
  X(kTxNacks, "tx_nacks", "Reliability NACKs sent") \
  X(kTxAcks, "tx_acks", "Transport ACKs sent") \
  X(kTxNaks, "tx_naks", "Transport NAKs sent") \
  X(kTxProbes, "tx_probes", "Reliability probes sent") \
  X(kTxEndpointRequests, "tx_endpoint_requests", "EV probes and port status updates sent") \
  X(kTxNotReady, "tx_rnr_naks", "Requests refused because no receive was posted") \
  X(kTxCnps, "tx_cnps", "Congestion notifications sent") \
  X(kTxControls, "tx_controls", "UET control packets sent, other than probes and credits") \
  X(kTxCredits, "tx_credits", "UET credit packets sent") \
  X(kTxDropped, "tx_dropped", "Frames that the driver had no room or no link for") \
  X(kRxDataPackets, "rx_data_packets", "Data packets accepted") \
  X(kRxPayloadBytes, "rx_payload_bytes", "Payload bytes placed in memory") \
  X(kRxMessages, "rx_messages", "Messages received whole") \
  X(kRxOutOfOrder, "rx_out_of_order", "Data packets that overtook an earlier one") \
  X(kRxHeld, "rx_held", "Data packets kept back until their turn") \
  X(kRxDuplicates, "rx_duplicates", "Data packets received before") \
  X(kRxEcnMarked, "rx_ecn_marked", "Data packets marked as congested") \
  X(kRxTrimmed, "rx_trimmed", "Packets that a switch trimmed") \
  X(kRxSacks, "rx_sacks", "SACKs received") \
  X(kRxNacks, "rx_nacks", "Reliability NACKs received") \
  X(kRxAcks, "rx_acks", "Transport ACKs received") \
  X(kRxNaks, "rx_naks", "Transport NAKs received") \
  X(kRxProbes, "rx_probes", "Reliability probes received") \
  X(kRxEndpointRequests, "rx_endpoint_requests", "EV probes and port status updates received") \
  X(kRxEndpointResponses, "rx_endpoint_responses", "Answers to those received") \
  X(kRxNotReady, "rx_rnr_naks", "Requests that the peer had no receive for") \
  X(kRxCnps, "rx_cnps", "Congestion notifications received") \
  X(kRxUnexpected, "rx_unexpected", "Messages that came before their receive was posted") \
  X(kRxDeferred, "rx_deferred", "Those of them that the sender was told to hold back") \
  X(kRxMissingMpr, "rx_missing_mpr", "SACKs with no MPR although dynamic MPR is on") \
  X(kDropMalformed, "drop_malformed", "Frames cut short or with impossible headers") \
  X(kDropOtherProtocol, "drop_other_protocol", "Frames that are not UET, MRC or RoCEv2") \
  X(kDropOtherAddress, "drop_other_address", "Frames for another IP address") \
  X(kDropBadIcrc, "drop_bad_icrc", "Frames that failed the ICRC") \
  X(kDropBadCrc, "drop_bad_crc", "UET frames that failed their CRC") \
  X(kDropUnauthentic, "drop_unauthentic", "UET frames that failed authentication, or had none") \
  X(kDropReplayed, "drop_replayed", "Encrypted frames seen before, or too old to tell") \
  X(kDropUnknownPdc, "drop_unknown_pdc", "UET frames for a PDC that does not exist or is another peer's") \
  X(kDropNoPdc, "drop_no_pdc", "UET frames refused because every PDC was in use") \
  X(kDropBadPkey, "drop_bad_pkey", "Frames of another partition") \
  X(kDropUnknownQp, "drop_unknown_qp", "Frames for a QP that does not exist or is not ready") \
  X(kDropWrongPeer, "drop_wrong_peer", "Frames from an address that is not the QP's peer") \
  X(kDropOutOfWindow, "drop_out_of_window", "Data packets beyond the PSN window") \
  X(kDropWrongTransport, "drop_wrong_transport", "Packets of another transport or type than their QP") \
  X(kDropOutOfSequence, "drop_out_of_sequence", "RoCEv2 and ROD packets that came after a gap") \
  X(kDropBadQkey, "drop_bad_qkey", "Datagrams with the wrong Q_Key") \
  X(kDropNoReceive, "drop_no_receive", "Unreliable messages that found no receive posted") \
  X(kDropGhostAck, "drop_ghost_ack", "Acknowledgements of packets never sent") \
  X(kDropNoBuffer, "drop_no_buffer", "Early packets refused for lack of reorder memory") \
  X(kLossesInferred, "losses_inferred", "Packets that SACKs or probes showed to be lost") \
  X(kSpuriousLosses, "spurious_losses", "Packets taken for lost that were only late") \
  X(kTimeouts, "timeouts", "Expiries of the local ACK timer") \
  X(kEvsRetired, "evs_retired", "Times that an EV was assumed bad") \
  X(kEvsRestored, "evs_restored", "Times that probes brought an EV back") \
  X(kPdcsOpened, "pdcs_opened", "UET packet delivery contexts opened, from either end") \
  X(kPdcsClosed, "pdcs_closed", "Those closed again") \
  X(kAccessErrors, "access_errors", "Requests refused for their key, range or rights") \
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
  // Compilers make three instructions of an atomic load and store, and a packet has a dozen of
  // them.
  void Add(uint64_t amount = 1) { asm volatile("addq %1, %0" : "+m"(value_) : "er"(amount)); }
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
