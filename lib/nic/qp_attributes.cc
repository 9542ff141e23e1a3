#include "lib/nic/qp_attributes.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "lib/base/status.h"
#include "lib/roce/responder.h"
#include "lib/transport/verbs_rules.h"

namespace spraynic {
namespace {

// Each mask is cut down to the attributes that the type of QP has.
struct Transition {
  ibv_qp_state from;
  ibv_qp_state to;
  int required;
  int optional;
};

constexpr int kAccess = IBV_QP_ACCESS_FLAGS | IBV_QP_QKEY;
constexpr int kPort = IBV_QP_PKEY_INDEX | IBV_QP_PORT | kAccess;
constexpr int kPeer = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
constexpr int kResponder = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
constexpr int kRetries = IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
constexpr int kWhileSending =
    IBV_QP_CUR_STATE | kAccess | IBV_QP_MIN_RNR_TIMER | IBV_QP_PATH_MIG_STATE;

constexpr std::array<Transition, 9> kTransitions = {{
    {IBV_QPS_RESET, IBV_QPS_INIT, kPort, 0},
    {IBV_QPS_INIT, IBV_QPS_INIT, 0, kPort},
    {IBV_QPS_INIT, IBV_QPS_RTR, kPeer | kResponder, kAccess | IBV_QP_PKEY_INDEX},
    {IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | kRetries, kWhileSending},
    {IBV_QPS_RTS, IBV_QPS_RTS, 0, kWhileSending},
    {IBV_QPS_RTS, IBV_QPS_SQD, 0, IBV_QP_EN_SQD_ASYNC_NOTIFY},
    {IBV_QPS_SQD, IBV_QPS_SQD, 0, kPort | kResponder | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC},
    {IBV_QPS_SQD, IBV_QPS_RTS, 0, kWhileSending},
    {IBV_QPS_SQE, IBV_QPS_RTS, 0, IBV_QP_CUR_STATE | kAccess},
}};

int AttributesLacking(ibv_qp_type type) {
  constexpr int kReliability = kResponder | kRetries | IBV_QP_TIMEOUT;
  if (type == IBV_QPT_UD) return kPeer | kReliability | IBV_QP_ACCESS_FLAGS | IBV_QP_PATH_MIG_STATE;
  return type == IBV_QPT_UC ? kReliability | IBV_QP_QKEY : IBV_QP_QKEY;
}

// An XRC QP works in one direction, and may be given the attributes of the other or not.
int AttributesUnneeded(ibv_qp_type type) {
  if (type == IBV_QPT_XRC_SEND) return kResponder;
  return type == IBV_QPT_XRC_RECV ? kRetries : 0;
}

const char* NameOf(ibv_qp_state state) {
  constexpr std::array kNames = {"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
  return static_cast<size_t>(state) < kNames.size() ? kNames[state] : "an unknown state";
}

absl::Status CheckMask(ibv_qp_type type, ibv_qp_state from, ibv_qp_state to, int mask) {
  const auto refuse = [&](const std::string& reason) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot take a QP from ", NameOf(from), " to ", NameOf(to), reason));
  };
  const int fixed =
      from == IBV_QPS_SQD && to == from ? IBV_QP_AV | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT : 0;
  if (const int lacking = mask & (IBV_QP_ALT_PATH | IBV_QP_RATE_LIMIT | fixed); lacking != 0) {
    return absl::UnimplementedError(
        absl::StrFormat("attributes %#x cannot be changed on this device", lacking));
  }
  const Transition always_allowed{from, to, 0, 0};
  const Transition* rule = to == IBV_QPS_RESET || to == IBV_QPS_ERR ? &always_allowed : nullptr;
  for (const Transition& transition : kTransitions) {
    if (transition.from == from && transition.to == to) rule = &transition;
  }
  if (rule == nullptr) return refuse("");
  if (const int missing =
          rule->required & ~AttributesLacking(type) & ~AttributesUnneeded(type) & ~mask;
      missing != 0) {
    return refuse(absl::StrFormat(" without attributes %#x", missing));
  }
  const int allowed = (rule->required | rule->optional | IBV_QP_STATE) & ~AttributesLacking(type);
  if (const int extra = mask & ~allowed; extra != 0) {
    return refuse(absl::StrFormat(" with attributes %#x", extra));
  }
  return absl::OkStatus();
}

absl::Status CheckValues(const ibv_qp_attr& change, int mask) {
  // Programs pass the flags of their regions here too.
  constexpr uint32_t kAccessFlags = (2 * IBV_ACCESS_HUGETLB - 1) | IBV_ACCESS_OPTIONAL_RANGE;
  if ((mask & IBV_QP_ACCESS_FLAGS) != 0 && (change.qp_access_flags & ~kAccessFlags) != 0) {
    return absl::InvalidArgumentError(
        absl::StrFormat("unknown access flags in %#x", change.qp_access_flags));
  }
  struct Limit {
    int bit;
    const char* name;
    uint32_t value;
    uint32_t least;
    uint32_t most;
  };
  for (const Limit& limit : {
           Limit{IBV_QP_PORT, "port_num", change.port_num, 1, 1},
           Limit{IBV_QP_PKEY_INDEX, "pkey_index", change.pkey_index, 0, 0},
           Limit{IBV_QP_PATH_MTU, "path_mtu", change.path_mtu, IBV_MTU_256, IBV_MTU_4096},
           Limit{IBV_QP_DEST_QPN, "dest_qp_num", change.dest_qp_num, 0, 0xffffff},
           Limit{IBV_QP_TIMEOUT, "timeout", change.timeout, 0, 31},
           Limit{IBV_QP_MIN_RNR_TIMER, "min_rnr_timer", change.min_rnr_timer, 0, 31},
           Limit{IBV_QP_MAX_DEST_RD_ATOMIC, "max_dest_rd_atomic", change.max_dest_rd_atomic, 0,
                 roce::kMaxResponses},
           Limit{IBV_QP_RETRY_CNT, "retry_cnt", change.retry_cnt, 0, 7},
           Limit{IBV_QP_RNR_RETRY, "rnr_retry", change.rnr_retry, 0, 7},
       }) {
    if ((mask & limit.bit) != 0) {
      RETURN_IF_ERROR(CheckRange(limit.name, limit.value, limit.least, limit.most));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckAddress(const ibv_ah_attr& address, const DriverInfo& link) {
  if (address.is_global == 0) {
    return absl::InvalidArgumentError(
        "an Ethernet port names its peer by GID, not by LID; give the program GID index 0");
  }
  if (address.port_num > 1) return absl::InvalidArgumentError("the only port is port 1");
  if (address.grh.sgid_index >= link.addresses.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("there is no GID index ", address.grh.sgid_index));
  }
  const IpAddress& own = link.addresses[address.grh.sgid_index];
  const IpAddress peer = IpAddress::FromV6(address.grh.dgid.raw);
  // A group is reached from whichever of the NIC's addresses suits it.
  const bool reachable =
      own.is_v4() == peer.is_v4() || (peer.is_multicast() && link.AddressLike(peer) != nullptr);
  if (!reachable) {
    return absl::InvalidArgumentError(absl::StrCat(
        "GID ", own.ToString(), " cannot reach ", peer.ToString(), ", which is of another family"));
  }
  return absl::OkStatus();
}

absl::StatusOr<ibv_qp_attr> ChangedAttributes(ibv_qp_type type, const ibv_qp_attr& current,
                                              const ibv_qp_attr& change, int mask,
                                              const DriverInfo& link) {
  ibv_qp_attr next = current;
  const auto take = [&](int bit, auto ibv_qp_attr::* field) {
    if ((mask & bit) != 0) next.*field = change.*field;
  };
  take(IBV_QP_STATE, &ibv_qp_attr::qp_state);
  RETURN_IF_ERROR(CheckMask(type, current.qp_state, next.qp_state, mask));
  RETURN_IF_ERROR(CheckValues(change, mask));
  if ((mask & IBV_QP_CUR_STATE) != 0 && change.cur_qp_state != current.qp_state) {
    return absl::InvalidArgumentError("the QP is not in the state that cur_qp_state gives");
  }
  if ((mask & IBV_QP_AV) != 0) {
    RETURN_IF_ERROR(CheckAddress(change.ah_attr, link));
    if (PeerOf(change).is_multicast()) {
      return absl::InvalidArgumentError("only a UD QP can send to a multicast group");
    }
  }
  if (next.qp_state == IBV_QPS_RESET) return ibv_qp_attr{.cap = current.cap};

  take(IBV_QP_ACCESS_FLAGS, &ibv_qp_attr::qp_access_flags);
  take(IBV_QP_QKEY, &ibv_qp_attr::qkey);
  take(IBV_QP_PORT, &ibv_qp_attr::port_num);
  take(IBV_QP_AV, &ibv_qp_attr::ah_attr);
  take(IBV_QP_PATH_MTU, &ibv_qp_attr::path_mtu);
  take(IBV_QP_DEST_QPN, &ibv_qp_attr::dest_qp_num);
  take(IBV_QP_RQ_PSN, &ibv_qp_attr::rq_psn);
  take(IBV_QP_SQ_PSN, &ibv_qp_attr::sq_psn);
  take(IBV_QP_TIMEOUT, &ibv_qp_attr::timeout);
  take(IBV_QP_RETRY_CNT, &ibv_qp_attr::retry_cnt);
  take(IBV_QP_RNR_RETRY, &ibv_qp_attr::rnr_retry);
  take(IBV_QP_MIN_RNR_TIMER, &ibv_qp_attr::min_rnr_timer);
  take(IBV_QP_MAX_QP_RD_ATOMIC, &ibv_qp_attr::max_rd_atomic);
  take(IBV_QP_MAX_DEST_RD_ATOMIC, &ibv_qp_attr::max_dest_rd_atomic);
  if (next.qp_state != IBV_QPS_SQD) next.en_sqd_async_notify = 0;
  take(IBV_QP_EN_SQD_ASYNC_NOTIFY, &ibv_qp_attr::en_sqd_async_notify);
  // Programs pass random numbers here, and hardware uses the low 24 bits.
  next.rq_psn &= 0xffffff;
  next.sq_psn &= 0xffffff;
  // perftest passes the limit of the peer's device, and it is always safe to ask for fewer.
  next.max_rd_atomic = std::min<uint32_t>(next.max_rd_atomic, roce::kMaxResponses);
  return next;
}

}  // namespace spraynic
