// The device, ports, EV formats and congestion control.
#include "lib/control/editor.h"

#include <cmath>
#include <cstring>

#include "lib/control/editor_steps.h"
#include "lib/control/ev_values.h"

namespace spraynic::control {
namespace {

constexpr int kFormatBits = MRC_CTL_EV_FMT_PROFILE_MODE | MRC_CTL_EV_FMT_PROFILE_OP;
constexpr int kCcBits = MRC_CTL_CC_PROFILE_ALGORITHM | MRC_CTL_CC_PROFILE_CONFIG;

absl::Status CheckNscc(const mrc_ctl_cc_nscc_cfg& nscc) {
  for (const float value : {nscc.eta, nscc.fi, nscc.fi_scale, nscc.gamma, nscc.max_md_jump}) {
    RETURN_IF_ERROR(Require(std::isfinite(value) && value >= 0,
                            "NSCC's parameters must be finite, and not negative"));
  }
  RETURN_IF_ERROR(Require(nscc.max_md_jump <= 1, "max_md_jump must be at most 1"));
  return Require(nscc.qa_gate < 32, "qa_gate must be less than 32");
}

}  // namespace

absl::Status Editor::QueryDevice(mrc_ctl_device_attr& out) const {
  static std::array<const char*, 2> algorithms = {kNscc, nullptr};
  out = {.mrc_ctl_protocol_version = MRC_CTL_PROTOCOL_VERSION_1,
         .ev = {.ev_max_fmt_profiles = kMaxProfiles,
                .ev_max_profiles = kMaxProfiles,
                .ev_max_count = kMaxProfiles * kMaxEvs,
                .ev_free_count = kMaxProfiles * kMaxEvs,
                .ev_max_count_profile = kMaxEvs,
                .ev_count_align = 1,
                .ev_max_width = 2 * kAddressBits,
                .ev_fmt_mode_mask =
                    MRC_CTL_EV_FMT_MODE_STEV | MRC_CTL_EV_FMT_MODE_SRV6 | MRC_CTL_EV_FMT_MODE_UDP,
                .ev_mode_mask = MRC_CTL_EV_MODE_AUTO | MRC_CTL_EV_MODE_EXP | MRC_CTL_EV_MODE_GEN,
                .ev_op_max_entries = kMaxEvs},
         .cc = {.cc_max_profiles = kMaxProfiles, .algorithms = algorithms.data()},
         .phy_port_mask = FirstPorts(port_count_) << 1,
         .opt_attr = MRC_CTL_OPT_CAP_EV_PROFILE_MODIFY_ONLINE |
                     MRC_CTL_OPT_CAP_CC_PROFILE_MODIFY_ONLINE | MRC_CTL_OPT_CAP_EV_EVENT |
                     MRC_CTL_OPT_CAP_EP_OP_EV_PROBE};
  // A controller of one host cannot tell whose events it has lost.
  if (!scope_) out.opt_attr |= MRC_CTL_OPT_CAP_EV_EVENT_PRECISE_DROP_CNT;
  for (const uint64_t id : Ids<EvRecord>()) {
    ASSIGN_OR_RETURN(const auto profile, store_.Read<EvRecord>(scope_, id));
    out.ev.ev_free_count -= profile->count;
  }
  return absl::OkStatus();
}

absl::Status Editor::CheckPort(uint8_t port, int mask) const {
  RETURN_IF_ERROR(Require(mask == MRC_CTL_PORT_ADMIN_STATE, "a port's one attribute is its state"));
  return Require(port >= 1 && port <= port_count_,
                 absl::StrCat("there is no port ", port, "; the ports are 1 to ", port_count_));
}

absl::Status Editor::Modify(uint8_t port, const mrc_ctl_port_attr& change, int mask) {
  RETURN_IF_ERROR(CheckPort(port, mask));
  const bool disable = change.port_admin_state == MRC_CTL_PORT_ADMIN_DISABLED;
  RETURN_IF_ERROR(Require(disable || change.port_admin_state == MRC_CTL_PORT_ADMIN_ENABLED,
                          "a port is either DISABLED or ENABLED"));
  ASSIGN_OR_RETURN(const ExclusiveSection lock, store_.Lock());
  ASSIGN_OR_RETURN(const auto ports, store_.Read<PortRecord>(scope_, 0));
  const PortMask bit = PortMask{1} << (port - 1);
  return store_.Write(scope_, 0,
                      PortRecord{disable ? ports->disabled | bit : ports->disabled & ~bit});
}

absl::Status Editor::Query(uint8_t port, mrc_ctl_port_attr& out, int mask) const {
  RETURN_IF_ERROR(CheckPort(port, mask));
  out.port_admin_state = MRC_CTL_PORT_ADMIN_ENABLED;
  for (const Scope scope : {Scope(), scope_}) {
    ASSIGN_OR_RETURN(const auto ports, store_.Read<PortRecord>(scope, 0));
    if (HasPort(ports->disabled, port - 1)) out.port_admin_state = MRC_CTL_PORT_ADMIN_DISABLED;
  }
  return absl::OkStatus();
}

absl::Status Editor::CheckFormatUnused(uint64_t id) const {
  for (const uint64_t user : Ids<EvRecord>()) {
    ASSIGN_OR_RETURN(const auto profile, store_.Read<EvRecord>(scope_, user));
    if (profile->state == MRC_CTL_PROFILE_ONLINE && profile->has_format &&
        profile->format_id == id) {
      return absl::FailedPreconditionError(
          absl::StrCat("ev profile ", user, " is ONLINE and has format ", id));
    }
  }
  return absl::OkStatus();
}

absl::Status Editor::Modify(uint64_t id, const mrc_ctl_ev_fmt_profile_attr& change, int mask) {
  const auto& op = change.ev_fmt_op;
  if ((mask & MRC_CTL_EV_FMT_PROFILE_OP) != 0) {
    RETURN_IF_ERROR(Require(op.op == MRC_CTL_EV_FMT_OP_MODIFY_FIELDS, "that operation is a query"));
  }
  return Change<FormatRecord>(
      id, change, mask, kFormatBits, [&](FormatRecord& format, mrc_ctl_profile_state from) {
        RETURN_IF_ERROR(Require(!StaysOnline(from, format.state) || (mask & kFormatBits) == 0,
                                "a format cannot change while it is ONLINE"));
        if (format.state < from) RETURN_IF_ERROR(CheckFormatUnused(id));
        if ((mask & MRC_CTL_EV_FMT_PROFILE_MODE) != 0) format.mode = change.ev_fmt_mode;
        if ((mask & MRC_CTL_EV_FMT_PROFILE_OP) != 0) {
          RETURN_IF_ERROR(TakeFields(op.fmt_fields, op.fmt_field_count, format.field_array,
                                     format.field_count));
        }
        RETURN_IF_ERROR(CheckFormat(format));
        return Require(format.state != MRC_CTL_PROFILE_ONLINE || format.field_count != 0,
                       "a format needs fields before it goes ONLINE");
      });
}

absl::Status Editor::Query(uint64_t id, mrc_ctl_ev_fmt_profile_attr& out, int mask) const {
  ASSIGN_OR_RETURN(const auto format, Describe<FormatRecord>(id, out, mask, kFormatBits));
  if ((mask & MRC_CTL_EV_FMT_PROFILE_MODE) != 0) out.ev_fmt_mode = format->mode;
  if ((mask & MRC_CTL_EV_FMT_PROFILE_OP) == 0) return absl::OkStatus();
  auto& op = out.ev_fmt_op;
  RETURN_IF_ERROR(Require(op.op == MRC_CTL_EV_FMT_OP_QUERY_FIELDS, "that operation is no query"));
  RETURN_IF_ERROR(MakeRoom(op.fmt_fields, op.fmt_field_count, format->field_count));
  std::ranges::copy(format->fields(), op.fmt_fields);
  return absl::OkStatus();
}

absl::Status Editor::Modify(uint64_t id, const mrc_ctl_cc_profile_attr& change, int mask) {
  return Change<CcRecord>(id, change, mask, kCcBits, [&](CcRecord& cc, mrc_ctl_profile_state from) {
    if ((mask & MRC_CTL_CC_PROFILE_ALGORITHM) != 0) {
      RETURN_IF_ERROR(
          Require(!StaysOnline(from, cc.state), "the algorithm cannot change while ONLINE"));
      cc.enabled = change.algorithm != nullptr;
      RETURN_IF_ERROR(Require(!cc.enabled || std::strcmp(change.algorithm, kNscc) == 0,
                              absl::StrCat("the only algorithm is ", kNscc)));
    } else {
      RETURN_IF_ERROR(Require(from != MRC_CTL_PROFILE_INIT, "a new profile needs an algorithm"));
    }
    if ((mask & MRC_CTL_CC_PROFILE_CONFIG) != 0 && cc.enabled) {
      RETURN_IF_ERROR(Require(change.cc_config != nullptr, "cc_config is NULL"));
      cc.nscc = *static_cast<const mrc_ctl_cc_nscc_cfg*>(change.cc_config);
    }
    return CheckNscc(cc.nscc);
  });
}

absl::Status Editor::Query(uint64_t id, mrc_ctl_cc_profile_attr& out, int mask) const {
  ASSIGN_OR_RETURN(const auto cc, Describe<CcRecord>(id, out, mask, kCcBits));
  if ((mask & MRC_CTL_CC_PROFILE_ALGORITHM) != 0) out.algorithm = cc->enabled ? kNscc : nullptr;
  if ((mask & MRC_CTL_CC_PROFILE_CONFIG) != 0) {
    thread_local mrc_ctl_cc_nscc_cfg copy;
    copy = cc->nscc;
    out.cc_config = cc->enabled ? &copy : nullptr;
  }
  return absl::OkStatus();
}

}  // namespace spraynic::control
