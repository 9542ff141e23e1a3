#include "apps/ctl/controller.h"

#include <algorithm>
#include <bit>
#include <cerrno>

#include "absl/strings/str_cat.h"
#include "apps/ctl/text.h"
#include "lib/base/bytes.h"
#include "lib/base/status.h"

namespace spraynic::ctl {
namespace {

constexpr char kCannotRead[] = "read the profile";
constexpr char kCannotMake[] = "make the profile";
// A profile that another controller has just made is not to be taken over.
constexpr int kIfStillNew = MRC_CTL_EV_PROFILE_STATE | MRC_CTL_EV_PROFILE_CUR_STATE;

}  // namespace

absl::Status Checked(int result, const char* action) {
  if (result == 0) return absl::OkStatus();
  const int error = errno;
  const std::string failure = absl::StrCat("cannot ", action);
  // The library has said why, and the usual words for these two would mislead.
  if (error == E2BIG || error == ENOENT) return absl::InvalidArgumentError(failure);
  return absl::ErrnoToStatus(error, failure);
}

absl::StatusOr<std::unique_ptr<Controller>> Controller::Open() {
  ibv_device** list = ibv_get_device_list(nullptr);
  ibv_context* device = list == nullptr ? nullptr : ibv_open_device(list[0]);
  const absl::Status opened = Checked(device == nullptr, "open the device");
  ibv_free_device_list(list);
  RETURN_IF_ERROR(opened);
  std::unique_ptr<Controller> controller(new Controller(device));
  controller->context_ = mrc_create_context(device, nullptr);
  RETURN_IF_ERROR(Checked(controller->context_ == nullptr, "make an MRC context"));
  mrc_ctl_device_attr attributes;
  RETURN_IF_ERROR(Checked(mrc_ctl_query_device(device, &attributes), "query the device"));
  controller->port_count_ = std::popcount(attributes.phy_port_mask);
  return controller;
}

absl::StatusOr<std::vector<uint64_t>> Controller::Ids(Kind kind) const {
  std::vector<uint64_t> ids(control::kMaxProfiles);
  size_t count = 0;
  RETURN_IF_ERROR(
      Checked(spraynic_mrc_list_profiles(context_, kind, ids.data(), ids.size(), &count),
              "list the profiles"));
  ids.resize(count);
  return ids;
}

absl::Status Controller::CheckExists(Kind kind, uint64_t id, bool expected) const {
  ASSIGN_OR_RETURN(const std::vector<uint64_t> ids, Ids(kind));
  if (std::ranges::binary_search(ids, id) == expected) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      NameOf(kKinds, kind), " profile ", id,
      expected ? " does not exist; see `spraynic ctl list`, with the same --fabric and --host"
               : " exists; delete it, or choose another number"));
}

absl::StatusOr<control::FormatRecord> Controller::Format(uint64_t id) const {
  RETURN_IF_ERROR(CheckExists(SPRAYNIC_PROFILE_EV_FORMAT, id));
  control::FormatRecord format;
  mrc_ctl_ev_fmt_profile_attr found{.ev_fmt_op = {MRC_CTL_EV_FMT_OP_QUERY_FIELDS,
                                                  format.field_array.data(), control::kMaxFields}};
  constexpr int kMask =
      MRC_CTL_EV_FMT_PROFILE_STATE | MRC_CTL_EV_FMT_PROFILE_MODE | MRC_CTL_EV_FMT_PROFILE_OP;
  RETURN_IF_ERROR(Checked(mrc_ctl_query_ev_fmt_profile(context_, id, &found, kMask), kCannotRead));
  format.state = found.profile_state;
  format.mode = found.ev_fmt_mode;
  format.field_count = found.ev_fmt_op.fmt_field_count;
  return format;
}

absl::StatusOr<EvProfile> Controller::Ev(uint64_t id) const {
  RETURN_IF_ERROR(CheckExists(SPRAYNIC_PROFILE_EV, id));
  control::EvLayout layout;
  std::vector<mrc_ctl_ev_op_entry> evs(control::kMaxEvs);
  mrc_ctl_ev_profile_attr found{
      .ev_op = {MRC_CTL_EV_OP_QUERY_EV_ARRAY, evs.data(), control::kMaxEvs},
      .ev_fields_op = {MRC_CTL_EV_FIELDS_OP_QUERY_FIELDS, layout.field_array.data(),
                       control::kMaxFields}};
  constexpr int kSettings = MRC_CTL_EV_PROFILE_STATE | MRC_CTL_EV_PROFILE_MODE |
                            MRC_CTL_EV_PROFILE_FMT_ID | MRC_CTL_EV_PROFILE_MIN_ACTIVE |
                            MRC_CTL_EV_PROFILE_VENDOR_CFG;
  for (const int op : {MRC_CTL_EV_PROFILE_EV_OP, MRC_CTL_EV_PROFILE_EV_FIELDS_OP}) {
    RETURN_IF_ERROR(
        Checked(mrc_ctl_query_ev_profile(context_, id, &found, kSettings | op), kCannotRead));
  }
  evs.resize(found.ev_op.entry_count);
  layout.field_count = found.ev_fields_op.field_count;
  layout.port_step = LoadRaw<spraynic_ev_profile_cfg>(found.vendor_cfg).port_step;
  if (found.ev_mode == MRC_CTL_EV_MODE_AUTO) {
    layout.format.mode = MRC_CTL_EV_FMT_MODE_UDP;  // Its EVs go by their source ports.
  } else {
    ASSIGN_OR_RETURN(layout.format, Format(found.ev_fmt_profile_id));
  }
  const auto count = static_cast<uint32_t>(evs.size());
  return EvProfile{found.profile_state, found.ev_mode, found.ev_fmt_profile_id, layout, count,
                   found.ev_min_active, std::move(evs)};
}

absl::StatusOr<control::CcRecord> Controller::Cc(uint64_t id) const {
  RETURN_IF_ERROR(CheckExists(SPRAYNIC_PROFILE_CC, id));
  mrc_ctl_cc_profile_attr found{};
  constexpr int kMask =
      MRC_CTL_CC_PROFILE_STATE | MRC_CTL_CC_PROFILE_ALGORITHM | MRC_CTL_CC_PROFILE_CONFIG;
  RETURN_IF_ERROR(Checked(mrc_ctl_query_cc_profile(context_, id, &found, kMask), kCannotRead));
  control::CcRecord cc{.state = found.profile_state, .enabled = found.algorithm != nullptr};
  if (cc.enabled) cc.nscc = *static_cast<const mrc_ctl_cc_nscc_cfg*>(found.cc_config);
  return cc;
}

absl::Status Controller::MoveTo(Kind kind, uint64_t id, mrc_ctl_profile_state state) {
  const auto move =
      [&]<typename Attributes>(int (*modify)(mrc_context*, uint64_t, Attributes*, int)) {
        Attributes change{.profile_state = state};
        return Checked(modify(context_, id, &change, MRC_CTL_EV_PROFILE_STATE),
                       state == MRC_CTL_PROFILE_ONLINE ? kCannotMake : "delete the profile");
      };
  if (kind == SPRAYNIC_PROFILE_EV) return move(mrc_ctl_modify_ev_profile);
  if (kind == SPRAYNIC_PROFILE_CC) return move(mrc_ctl_modify_cc_profile);
  return move(mrc_ctl_modify_ev_fmt_profile);
}

absl::Status Controller::Finish(Kind kind, uint64_t id, absl::Status so_far) {
  if (so_far.ok()) so_far = MoveTo(kind, id, MRC_CTL_PROFILE_ONLINE);
  if (!so_far.ok()) so_far.Update(MoveTo(kind, id, MRC_CTL_PROFILE_INIT));
  return so_far;
}

absl::Status Controller::Create(uint64_t id, control::FormatRecord format) {
  RETURN_IF_ERROR(CheckExists(SPRAYNIC_PROFILE_EV_FORMAT, id, false));
  mrc_ctl_ev_fmt_profile_attr made{
      .profile_state = MRC_CTL_PROFILE_OFFLINE,
      .ev_fmt_mode = format.mode,
      .ev_fmt_op = {MRC_CTL_EV_FMT_OP_MODIFY_FIELDS, format.field_array.data(),
                    static_cast<int>(format.field_count)}};
  constexpr int kMask = kIfStillNew | MRC_CTL_EV_FMT_PROFILE_MODE | MRC_CTL_EV_FMT_PROFILE_OP;
  RETURN_IF_ERROR(Checked(mrc_ctl_modify_ev_fmt_profile(context_, id, &made, kMask), kCannotMake));
  return Finish(SPRAYNIC_PROFILE_EV_FORMAT, id);
}

absl::Status Controller::Create(uint64_t id, EvProfile profile) {
  RETURN_IF_ERROR(CheckExists(SPRAYNIC_PROFILE_EV, id, false));
  mrc_ctl_ev_profile_attr made{
      .profile_state = MRC_CTL_PROFILE_OFFLINE,
      .ev_mode = profile.mode,
      .ev_fmt_profile_id = profile.format_id,
      .ev_count = profile.count,
      .ev_min_active = profile.min_active,
      .ev_event_mask = MRC_CTL_EV_GOOD | MRC_CTL_EV_ASSUMED_BAD,
      .ev_fields_op = {MRC_CTL_EV_FIELDS_OP_MODIFY_FIELDS, profile.layout.field_array.data(),
                       static_cast<int>(profile.layout.field_count)}};
  StoreRaw(made.vendor_cfg, spraynic_ev_profile_cfg{profile.layout.port_step});
  int mask = kIfStillNew | MRC_CTL_EV_PROFILE_MODE | MRC_CTL_EV_PROFILE_COUNT |
             MRC_CTL_EV_PROFILE_MIN_ACTIVE | MRC_CTL_EV_PROFILE_EVENT_MASK |
             MRC_CTL_EV_PROFILE_EV_FIELDS_OP | MRC_CTL_EV_PROFILE_VENDOR_CFG;
  if (profile.format_id != 0) mask |= MRC_CTL_EV_PROFILE_FMT_ID;
  RETURN_IF_ERROR(Checked(mrc_ctl_modify_ev_profile(context_, id, &made, mask), kCannotMake));
  return Finish(SPRAYNIC_PROFILE_EV, id, ChangeEvs(id, MRC_CTL_EV_OP_REPLACE_EV, profile.evs));
}

absl::Status Controller::Create(uint64_t id, const control::CcRecord& cc) {
  RETURN_IF_ERROR(CheckExists(SPRAYNIC_PROFILE_CC, id, false));
  mrc_ctl_cc_profile_attr made{.profile_state = MRC_CTL_PROFILE_OFFLINE,
                               .algorithm = cc.enabled ? control::kNscc : nullptr,
                               .cc_config = &cc.nscc};
  constexpr int kMask = kIfStillNew | MRC_CTL_CC_PROFILE_ALGORITHM | MRC_CTL_CC_PROFILE_CONFIG;
  RETURN_IF_ERROR(Checked(mrc_ctl_modify_cc_profile(context_, id, &made, kMask), kCannotMake));
  return Finish(SPRAYNIC_PROFILE_CC, id);
}

absl::Status Controller::Delete(Kind kind, uint64_t id) {
  RETURN_IF_ERROR(CheckExists(kind, id));
  mrc_ctl_ev_profile_attr found{};
  if (kind == SPRAYNIC_PROFILE_EV) {
    RETURN_IF_ERROR(
        Checked(mrc_ctl_query_ev_profile(context_, id, &found, kIfStillNew), kCannotRead));
  }
  // An EV profile that is OFFLINE already may have lost its format, and then accepts no change.
  if (found.profile_state != MRC_CTL_PROFILE_OFFLINE) {
    RETURN_IF_ERROR(MoveTo(kind, id, MRC_CTL_PROFILE_OFFLINE));
  }
  return MoveTo(kind, id, MRC_CTL_PROFILE_INIT);
}

absl::Status Controller::ChangeEvs(uint64_t id, mrc_ctl_ev_op op,
                                   std::span<mrc_ctl_ev_op_entry> entries) {
  mrc_ctl_ev_profile_attr change{.ev_op = {op, entries.data(), static_cast<int>(entries.size())}};
  return Checked(mrc_ctl_modify_ev_profile(context_, id, &change, MRC_CTL_EV_PROFILE_EV_OP),
                 "set the EVs");
}

absl::Status Controller::Retune(uint64_t id, const mrc_ctl_cc_nscc_cfg& nscc) {
  mrc_ctl_cc_profile_attr change{.cc_config = &nscc};
  return Checked(mrc_ctl_modify_cc_profile(context_, id, &change, MRC_CTL_CC_PROFILE_CONFIG),
                 "change the profile");
}

absl::StatusOr<bool> Controller::PortEnabled(int port) const {
  mrc_ctl_port_attr found;
  RETURN_IF_ERROR(Checked(mrc_ctl_query_port(context_, port, &found, MRC_CTL_PORT_ADMIN_STATE),
                          "query the port"));
  return found.port_admin_state == MRC_CTL_PORT_ADMIN_ENABLED;
}

absl::Status Controller::EnablePort(int port, bool enabled) {
  mrc_ctl_port_attr change{enabled ? MRC_CTL_PORT_ADMIN_ENABLED : MRC_CTL_PORT_ADMIN_DISABLED};
  RETURN_IF_ERROR(Checked(mrc_ctl_modify_port(context_, port, &change, MRC_CTL_PORT_ADMIN_STATE),
                          "change the port"));
  ASSIGN_OR_RETURN(const bool now_enabled, PortEnabled(port));
  if (now_enabled || !enabled) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("port ", port, " is denied for the whole fabric; allow it without --host"));
}

absl::StatusOr<std::vector<std::optional<uint32_t>>> Controller::Probe(
    const IpAddress& target, mrc_ctl_ev_fmt_mode mode, std::span<const mrc_ctl_ev> evs,
    uint32_t timeout_ns) {
  std::vector<mrc_ctl_ep_req> requests(evs.size());
  for (size_t index = 0; index < evs.size(); ++index) {
    requests[index] = {
        .req_id = static_cast<uint16_t>(index), .ev_fmt_mode = mode, .req_ev = evs[index]};
    std::ranges::copy(target.bytes, requests[index].dgid.raw);
  }
  std::vector<mrc_ctl_ep_rsp> responses(evs.size());
  int answered = 0;
  const int result =
      mrc_ctl_ep_batch_send_wait(context_, 0, MRC_CTL_EP_OP_EV_PROBE, requests.data(),
                                 requests.size(), timeout_ns, responses.data(), &answered);
  if (errno != ETIMEDOUT) RETURN_IF_ERROR(Checked(result, "send the probes"));
  std::vector<std::optional<uint32_t>> round_trips(evs.size());
  for (const mrc_ctl_ep_rsp& response : std::span(responses).first(answered)) {
    round_trips[response.req_id] = response.rtt;
  }
  return round_trips;
}

}  // namespace spraynic::ctl
