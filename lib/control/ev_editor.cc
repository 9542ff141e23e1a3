// EV profiles.
#include <spraynic/mrc_extensions.h>

#include "lib/base/bytes.h"
#include "lib/control/editor_steps.h"
#include "lib/control/ev_values.h"

namespace spraynic::control {
namespace {

constexpr int kEvOp = MRC_CTL_EV_PROFILE_EV_OP;
constexpr int kFieldsOp = MRC_CTL_EV_PROFILE_EV_FIELDS_OP;
constexpr int kShape =
    MRC_CTL_EV_PROFILE_MODE | MRC_CTL_EV_PROFILE_FMT_ID | MRC_CTL_EV_PROFILE_COUNT;
constexpr int kOfflineOnly = kShape | MRC_CTL_EV_PROFILE_MIN_ACTIVE | kVendor;
constexpr int kEvProfileBits = kOfflineOnly | MRC_CTL_EV_PROFILE_EVENT_MASK | kEvOp | kFieldsOp;

absl::Status CheckOneOperation(int mask) {
  return Require((mask & kEvOp) == 0 || (mask & kFieldsOp) == 0,
                 "a call takes an EV operation or a field operation, not both");
}

absl::Status NoSuchEv() { return absl::NotFoundError("the profile has no such EV"); }

absl::Status Apply(mrc_ctl_ev_op op, const mrc_ctl_ev_op_entry& change, EvRecord& profile) {
  const bool replace = op == MRC_CTL_EV_OP_REPLACE_EV;
  RETURN_IF_ERROR(Require(!replace || profile.mode != MRC_CTL_EV_MODE_AUTO,
                          "the EVs of an automatic profile cannot be replaced"));
  const bool denied = change.state == MRC_CTL_EV_DENIED;
  // A replacement that is given no state is good.
  RETURN_IF_ERROR(
      Require(denied || change.state == MRC_CTL_EV_GOOD || (replace && change.state == 0),
              "a controller can make an EV only GOOD or DENIED"));
  bool found = false;
  for (EvRecord::Entry& entry : profile.evs()) {
    if (!SameEv(entry.ev, change.ev)) continue;
    found = true;
    entry = {replace ? change.ev_new : entry.ev, denied};
    if (replace && (change.flags & MRC_CTL_EV_OP_F_ALL_COPIES) == 0) break;
  }
  return found ? absl::OkStatus() : NoSuchEv();
}

absl::Status ApplyAll(const mrc_ctl_ev_profile_attr& change, EvRecord& profile) {
  const auto& op = change.ev_op;
  RETURN_IF_ERROR(
      Require(op.op == MRC_CTL_EV_OP_REPLACE_EV || op.op == MRC_CTL_EV_OP_MODIFY_EV_STATE,
              "that operation is a query"));
  ASSIGN_OR_RETURN(const auto entries, ArrayOf(op.entries, op.entry_count));
  if (entries.size() > kMaxEvs) {
    return absl::OutOfRangeError(absl::StrCat("the limit is ", kMaxEvs, " entries"));
  }
  for (const mrc_ctl_ev_op_entry& entry : entries) RETURN_IF_ERROR(Apply(op.op, entry, profile));
  return absl::OkStatus();
}

absl::Status CheckWhole(const EvRecord& profile, int port_count) {
  RETURN_IF_ERROR(Require(profile.min_active <= profile.count,
                          absl::StrCat("ev_min_active is more than the ", profile.count, " EVs")));
  RETURN_IF_ERROR(Require((profile.event_mask & ~(MRC_CTL_EV_GOOD | MRC_CTL_EV_ASSUMED_BAD)) == 0,
                          "only GOOD and ASSUMED_BAD raise events"));
  const bool online = profile.state == MRC_CTL_PROFILE_ONLINE;
  for (const EvRecord::Entry& entry : profile.evs()) {
    if (SameEv(entry.ev, {})) {
      RETURN_IF_ERROR(Require(!online, profile.mode == MRC_CTL_EV_MODE_GEN
                                           ? "a generated profile needs fields to be ONLINE"
                                           : "an ONLINE profile can have no unpopulated EV"));
    } else if (profile.mode != MRC_CTL_EV_MODE_AUTO) {
      RETURN_IF_ERROR(CheckEv(profile.layout, entry.ev, port_count));
    }
  }
  return Require(!online || !std::ranges::all_of(profile.evs(), &EvRecord::Entry::denied),
                 "an ONLINE profile needs one EV that is not denied");
}

mrc_ctl_ev_state StateOf(const EvRecord& profile, const Store::Usage& usage, size_t number) {
  const EvRecord::Entry& entry = profile.ev_array[number];
  if (entry.ev.port == 0) return MRC_CTL_EV_UNKNOWN;
  if (entry.denied) return MRC_CTL_EV_DENIED;
  return usage.bad[number] ? MRC_CTL_EV_ASSUMED_BAD : MRC_CTL_EV_GOOD;
}

absl::Status QueryEvs(const EvRecord& profile, const Store::Usage& usage,
                      mrc_ctl_ev_profile_attr& out) {
  auto& op = out.ev_op;
  if (op.op == MRC_CTL_EV_OP_QUERY_EV_ARRAY) {
    RETURN_IF_ERROR(MakeRoom(op.entries, op.entry_count, profile.count));
    for (size_t number = 0; number < profile.count; ++number) {
      op.entries[number].ev = profile.ev_array[number].ev;
      op.entries[number].state = StateOf(profile, usage, number);
    }
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(Require(op.op == MRC_CTL_EV_OP_QUERY_EV_STATE, "that operation is no query"));
  ASSIGN_OR_RETURN(const auto entries, ArrayOf(op.entries, op.entry_count));
  const auto evs = profile.evs();
  for (mrc_ctl_ev_op_entry& entry : entries) {
    const auto found =
        std::ranges::find_if(evs, [&](const auto& each) { return SameEv(each.ev, entry.ev); });
    if (found == evs.end()) return NoSuchEv();
    entry.state = StateOf(profile, usage, found - evs.begin());
  }
  return absl::OkStatus();
}

}  // namespace

// The mode, the count, the format and the fields.
absl::Status Editor::TakeShape(EvRecord& profile, const mrc_ctl_ev_profile_attr& change,
                               int mask) const {
  if ((mask & MRC_CTL_EV_PROFILE_MODE) != 0) profile.mode = change.ev_mode;
  if ((mask & MRC_CTL_EV_PROFILE_COUNT) != 0) profile.count = change.ev_count;
  if ((mask & MRC_CTL_EV_PROFILE_FMT_ID) != 0) {
    profile.has_format = true;
    profile.format_id = change.ev_fmt_profile_id;
  }
  EvLayout& layout = profile.layout;
  if ((mask & kFieldsOp) != 0) {
    const auto& op = change.ev_fields_op;
    RETURN_IF_ERROR(
        Require(op.op == MRC_CTL_EV_FIELDS_OP_MODIFY_FIELDS, "that operation is a query"));
    RETURN_IF_ERROR(TakeFields(op.fields, op.field_count, layout.field_array, layout.field_count));
  }
  layout.port_step = LoadRaw<spraynic_ev_profile_cfg>(profile.vendor.data()).port_step;

  if (profile.count > kMaxEvs) {
    return absl::OutOfRangeError(absl::StrCat("the limit is ", kMaxEvs, " EVs in a profile"));
  }
  if (profile.mode == MRC_CTL_EV_MODE_AUTO) {
    if (profile.count == 0) profile.count = default_ev_count_;
    profile.count -= profile.count % std::min<uint32_t>(profile.count, port_count_);
    RETURN_IF_ERROR(Require(layout.field_count == 0, "an automatic profile has no fields"));
  } else {
    RETURN_IF_ERROR(
        Require(profile.mode == MRC_CTL_EV_MODE_EXP || profile.mode == MRC_CTL_EV_MODE_GEN,
                "the EV mode must be AUTO, EXP or GEN"));
    RETURN_IF_ERROR(Require(profile.has_format && profile.count != 0,
                            "an explicit or generated profile needs a format and a count"));
  }
  if (!profile.has_format) return absl::OkStatus();

  ASSIGN_OR_RETURN(const auto format, store_.Read<FormatRecord>(scope_, profile.format_id));
  layout.format = *format;
  RETURN_IF_ERROR(Require(
      format->state >= profile.state,
      absl::StrCat("format profile ", profile.format_id,
                   format->state == MRC_CTL_PROFILE_INIT ? " does not exist" : " is not ONLINE")));
  return CheckFields(layout);
}

absl::Status Editor::Modify(uint64_t id, const mrc_ctl_ev_profile_attr& change, int mask) {
  RETURN_IF_ERROR(CheckOneOperation(mask));
  return Change<EvRecord>(
      id, change, mask, kEvProfileBits, [&](EvRecord& profile, mrc_ctl_profile_state from) {
        RETURN_IF_ERROR(Require(!StaysOnline(from, profile.state) || (mask & kOfflineOnly) == 0,
                                "while ONLINE, only the events, fields and EVs can change"));
        const auto shape = [&] {
          return std::tuple(profile.mode, profile.format_id, profile.count);
        };
        const auto former_shape = shape();
        RETURN_IF_ERROR(TakeShape(profile, change, mask));
        if (shape() != former_shape ||
            ((mask & kFieldsOp) != 0 && profile.mode == MRC_CTL_EV_MODE_GEN)) {
          Populate(id, profile);
        }
        if ((mask & MRC_CTL_EV_PROFILE_MIN_ACTIVE) != 0) profile.min_active = change.ev_min_active;
        if ((mask & MRC_CTL_EV_PROFILE_EVENT_MASK) != 0) profile.event_mask = change.ev_event_mask;
        if ((mask & kEvOp) != 0) RETURN_IF_ERROR(ApplyAll(change, profile));
        return CheckWhole(profile, port_count_);
      });
}

void Editor::Populate(uint64_t id, EvRecord& profile) const {
  std::ranges::fill(profile.ev_array, EvRecord::Entry());
  if (profile.mode == MRC_CTL_EV_MODE_GEN && profile.layout.field_count != 0) {
    Generate(profile.layout, port_count_, id, profile.evs());
  } else if (profile.mode == MRC_CTL_EV_MODE_AUTO) {
    // Each is known by the source port that it has in every format.
    for (uint32_t number = 0; number < profile.count; ++number) {
      const uint32_t plane = number % port_count_;
      profile.ev_array[number].ev =
          EvFromNumber(ev_layout::SourcePort(number / port_count_, plane), plane + 1);
    }
  }
}

absl::Status Editor::Query(uint64_t id, mrc_ctl_ev_profile_attr& out, int mask) const {
  RETURN_IF_ERROR(CheckOneOperation(mask));
  ASSIGN_OR_RETURN(const auto profile, Describe<EvRecord>(id, out, mask, kEvProfileBits));
  if ((mask & MRC_CTL_EV_PROFILE_MODE) != 0) out.ev_mode = profile->mode;
  if ((mask & MRC_CTL_EV_PROFILE_FMT_ID) != 0) out.ev_fmt_profile_id = profile->format_id;
  if ((mask & MRC_CTL_EV_PROFILE_COUNT) != 0) out.ev_count = profile->count;
  if ((mask & MRC_CTL_EV_PROFILE_MIN_ACTIVE) != 0) out.ev_min_active = profile->min_active;
  if ((mask & MRC_CTL_EV_PROFILE_EVENT_MASK) != 0) out.ev_event_mask = profile->event_mask;
  if ((mask & kEvOp) != 0) return QueryEvs(*profile, store_.UsageOf<EvRecord>(scope_, id), out);
  if ((mask & kFieldsOp) == 0) return absl::OkStatus();
  auto& op = out.ev_fields_op;
  RETURN_IF_ERROR(
      Require(op.op == MRC_CTL_EV_FIELDS_OP_QUERY_FIELDS, "that operation is no query"));
  RETURN_IF_ERROR(MakeRoom(op.fields, op.field_count, profile->layout.field_count));
  std::ranges::copy(profile->layout.fields(), op.fields);
  return absl::OkStatus();
}

}  // namespace spraynic::control
