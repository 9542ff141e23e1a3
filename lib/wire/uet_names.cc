// The specification's names for the values of UET's fields.
#include <array>

#include "lib/wire/uet_pds.h"
#include "lib/wire/uet_ses.h"

namespace spraynic::uet {
namespace {

template <typename Value, size_t kCount>
const char* Lookup(const std::array<const char*, kCount>& names, Value value) {
  return static_cast<size_t>(value) < kCount ? names[static_cast<size_t>(value)] : nullptr;
}

// clang-format off
constexpr auto kTypes = std::to_array<const char*>({
    nullptr, "TSS", "RUD_REQUEST", "ROD_REQUEST", "RUDI_REQUEST", "RUDI_RESPONSE", "UUD_REQUEST",
    "ACK", "ACK_CC", "ACK_CCX", "NACK", "CONTROL", "NACK_CCX", "RUD_CC_REQUEST", "ROD_CC_REQUEST"});
constexpr auto kControls = std::to_array<const char*>({
    "NOOP", "ACK_REQUEST", "CLEAR_COMMAND", "CLEAR_REQUEST", "CLOSE_COMMAND", "CLOSE_REQUEST",
    "PROBE", "CREDIT", "CREDIT_REQUEST", "NEGOTIATION"});
constexpr auto kNacks = std::to_array<const char*>({
    nullptr, "TRIMMED", "TRIMMED_LASTHOP", "TRIMMED_ACK", "NO_PDC_AVAIL", "NO_CCC_AVAIL",
    "NO_BITMAP", "NO_PKT_BUFFER", "NO_GTD_DEL_AVAIL", "NO_SES_MSG_AVAIL", "NO_RESOURCE",
    "PSN_OOR_WINDOW", nullptr, "ROD_OOO", "INV_DPDCID", "PDC_HDR_MISMATCH", "CLOSING",
    "CLOSING_IN_ERR", "PKT_NOT_RCVD", "GTD_RESP_UNAVAIL", "ACK_WITH_DATA", "INVALID_SYN",
    "PDC_MODE_MISMATCH", "NEW_START_PSN", "RCVD_SES_PROCG", "UNEXP_EVENT", "RCVR_INFER_LOSS"});
constexpr auto kOpcodes = std::to_array<const char*>({
    "NO_OP", "WRITE", "READ", "ATOMIC", "FETCHING_ATOMIC", "SEND", "RENDEZVOUS_SEND",
    "DATAGRAM_SEND", "DEFERRABLE_SEND", "TAGGED_SEND", "RENDEZVOUS_TSEND", "DEFERRABLE_TSEND",
    "DEFERRABLE_RTR", "TSEND_ATOMIC", "TSEND_FETCH_ATOMIC", "MSG_ERROR"});
constexpr auto kReturnCodes = std::to_array<const char*>({
    "NULL", "OK", "BAD_GENERATION", "DISABLED", "DISABLED_GEN", "NO_MATCH", "UNSUPPORTED_OP",
    "UNSUPPORTED_SIZE", "AT_INVALID", "AT_PERM", "AT_ATS_ERROR", "AT_NO_TRANS", "AT_OUT_OF_RANGE",
    "HOST_POISONED", "HOST_UNSUCCESS_CMPL", "AMO_UNSUPPORTED_OP", "AMO_UNSUPPORTED_DT",
    "AMO_UNSUPPORTED_SIZE", "AMO_UNALIGNED", "AMO_FP_NAN", "AMO_FP_UNDERFLOW", "AMO_FP_OVERFLOW",
    "AMO_FP_INEXACT", "PERM_VIOLATION", "OP_VIOLATION", "BAD_INDEX", "BAD_PID", "BAD_JOB_ID",
    "BAD_MKEY", "BAD_ADDR", "CANCELLED", "UNDELIVERABLE", "UNCOR", "UNCOR_TRNSNT", "TOO_LONG",
    "INITIATOR_ERROR", "DROPPED"});
// clang-format on

}  // namespace

const char* NameOf(Type type) { return Lookup(kTypes, type); }
const char* NameOf(Control control) { return Lookup(kControls, control); }
const char* NameOf(Opcode opcode) { return Lookup(kOpcodes, opcode); }
const char* NameOf(ReturnCode code) { return Lookup(kReturnCodes, code); }

const char* NameOf(NackCode code) {
  return code >= NackCode::kExperimental ? "EXPERIMENTAL" : Lookup(kNacks, code);
}

}  // namespace spraynic::uet
