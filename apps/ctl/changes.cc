// The subcommands that change something.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "apps/ctl/actions.h"
#include "apps/ctl/text.h"
#include "lib/control/ev_values.h"
#include "lib/runtime/option_values.h"

namespace spraynic::ctl {
namespace {

absl::Status CheckFieldCount(size_t count) {
  if (count <= control::kMaxFields) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the limit is ", control::kMaxFields, " fields"));
}

// The profile's own form of the EV that puts `text` on the wire.
absl::StatusOr<mrc_ctl_ev> FindEv(const EvProfile& profile, const std::string& text) {
  ASSIGN_OR_RETURN(const mrc_ctl_ev wanted, ParseEv(text, profile.layout.format.mode));
  for (const mrc_ctl_ev_op_entry& entry : profile.evs) {
    if (control::SameEv(control::Expand(profile.layout, entry.ev), wanted)) return entry.ev;
  }
  return absl::NotFoundError(absl::StrCat("the profile has no EV ", text,
                                          "; `spraynic ctl show` lists those that it has"));
}

absl::Status ApplySettings(const Request& request, control::CcRecord& cc) {
  if (!cc.enabled && !request.items.empty()) {
    return absl::InvalidArgumentError("a profile with no congestion control has no parameters");
  }
  for (const std::string& item : request.items) RETURN_IF_ERROR(ParseNsccSetting(item, cc.nscc));
  return absl::OkStatus();
}

}  // namespace

absl::Status CreateFormat(Controller& controller, const Request& request) {
  ASSIGN_OR_RETURN(const int mode, ValueOf(kFormats, request.word));
  RETURN_IF_ERROR(CheckFieldCount(request.items.size()));
  control::FormatRecord format = control::FormatFor(static_cast<mrc_ctl_ev_fmt_mode>(mode), {});
  if (!request.items.empty()) format.field_count = 0;
  for (const std::string& width : request.items) {
    RETURN_IF_ERROR(
        ParseNumber(width, 1, UINT8_MAX, format.field_array[format.field_count++].width));
  }
  return controller.Create(request.id, format);
}

absl::Status CreateEvProfile(Controller& controller, const Request& request) {
  EvProfile profile{.format_id = request.format_id,
                    .layout = {.port_step = request.port_step},
                    .count = request.count,
                    .min_active = request.min_active};
  if (request.format_id != 0) {
    ASSIGN_OR_RETURN(profile.layout.format, controller.Format(request.format_id));
  }
  RETURN_IF_ERROR(CheckFieldCount(request.fields.size()));
  for (const std::string& field : request.fields) {
    profile.mode = MRC_CTL_EV_MODE_GEN;
    ASSIGN_OR_RETURN(profile.layout.field_array[profile.layout.field_count++], ParseField(field));
  }
  for (const std::string& text : request.items) {
    ASSIGN_OR_RETURN(const mrc_ctl_ev ev, ParseEv(text, profile.layout.format.mode));
    profile.mode = MRC_CTL_EV_MODE_EXP;
    profile.evs.push_back({.ev_new = ev, .state = MRC_CTL_EV_GOOD});
    profile.count = profile.evs.size();
  }
  return controller.Create(request.id, std::move(profile));
}

absl::Status CreateCcProfile(Controller& controller, const Request& request) {
  control::CcRecord cc{.enabled = !request.no_congestion_control};
  RETURN_IF_ERROR(ApplySettings(request, cc));
  return controller.Create(request.id, cc);
}

absl::Status Tune(Controller& controller, const Request& request) {
  ASSIGN_OR_RETURN(control::CcRecord cc, controller.Cc(request.id));
  RETURN_IF_ERROR(ApplySettings(request, cc));
  return controller.Retune(request.id, cc.nscc);
}

absl::Status Delete(Controller& controller, const Request& request) {
  ASSIGN_OR_RETURN(const int kind, ValueOf(kKinds, request.word));
  return controller.Delete(static_cast<Kind>(kind), request.id);
}

absl::Status AdmitEvs(Controller& controller, const Request& request) {
  ASSIGN_OR_RETURN(const EvProfile profile, controller.Ev(request.id));
  std::vector<mrc_ctl_ev_op_entry> entries;
  for (const std::string& text : request.items) {
    ASSIGN_OR_RETURN(const mrc_ctl_ev ev, FindEv(profile, text));
    entries.push_back({.ev = ev, .state = request.allow ? MRC_CTL_EV_GOOD : MRC_CTL_EV_DENIED});
  }
  return controller.ChangeEvs(request.id, MRC_CTL_EV_OP_MODIFY_EV_STATE, entries);
}

absl::Status AdmitPorts(Controller& controller, const Request& request) {
  std::vector<int> ports;
  for (const std::string& text : request.items) {
    RETURN_IF_ERROR(ParseNumber(text, 1, controller.port_count(), ports.emplace_back()));
  }
  for (const int port : ports) RETURN_IF_ERROR(controller.EnablePort(port, request.allow));
  return absl::OkStatus();
}

absl::Status Replace(Controller& controller, const Request& request) {
  ASSIGN_OR_RETURN(const EvProfile profile, controller.Ev(request.id));
  if (profile.layout.field_count != 0) {
    return absl::InvalidArgumentError("the profile's fields decide its EVs; deny the EV instead");
  }
  mrc_ctl_ev_op_entry entry{.state = MRC_CTL_EV_GOOD, .flags = MRC_CTL_EV_OP_F_ALL_COPIES};
  ASSIGN_OR_RETURN(entry.ev, FindEv(profile, request.items.at(0)));
  ASSIGN_OR_RETURN(entry.ev_new, ParseEv(request.items.at(1), profile.layout.format.mode));
  return controller.ChangeEvs(request.id, MRC_CTL_EV_OP_REPLACE_EV, {&entry, 1});
}

}  // namespace spraynic::ctl
