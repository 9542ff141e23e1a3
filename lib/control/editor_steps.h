// The steps that the Editor's three kinds of profile share.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <span>

#include "absl/strings/str_cat.h"
#include "lib/control/editor.h"

namespace spraynic::control {

// These bits are the same in every kind's mask.
inline constexpr int kState = MRC_CTL_EV_PROFILE_STATE;
inline constexpr int kCurrentState = MRC_CTL_EV_PROFILE_CUR_STATE;
inline constexpr int kVendor = MRC_CTL_EV_PROFILE_VENDOR_CFG;

inline absl::Status Require(bool condition, absl::string_view otherwise) {
  return condition ? absl::OkStatus() : absl::InvalidArgumentError(otherwise);
}

inline absl::Status CheckMask(int mask, int known) {
  return Require((mask & ~(known | kState | kCurrentState | kVendor)) == 0,
                 "the attribute mask has unknown bits");
}

template <typename Item>
absl::StatusOr<std::span<Item>> ArrayOf(Item* items, int count) {
  RETURN_IF_ERROR(Require(count == 0 || (count > 0 && items != nullptr),
                          "an array is missing, or its count is negative"));
  return std::span(items, count);
}

template <typename Field>
absl::Status TakeFields(const Field* fields, int count, std::array<Field, kMaxFields>& out,
                        uint32_t& out_count) {
  ASSIGN_OR_RETURN(const std::span<const Field> given, ArrayOf(fields, count));
  if (given.size() > kMaxFields) {
    return absl::OutOfRangeError(absl::StrCat("the limit is ", kMaxFields, " fields"));
  }
  std::ranges::copy(given, out.begin());
  out_count = given.size();
  return absl::OkStatus();
}

// Sets `count`, the size of the caller's array, to `needed`.
template <typename Item>
absl::Status MakeRoom(const Item* items, int& count, size_t needed) {
  ASSIGN_OR_RETURN(const std::span<const Item> room, ArrayOf(items, count));
  count = needed;
  return room.size() >= needed ? absl::OkStatus() : absl::OutOfRangeError("");
}

template <typename Record, typename Attributes, typename Edit>
absl::Status Editor::Change(uint64_t id, const Attributes& change, int mask, int known, Edit edit) {
  RETURN_IF_ERROR(CheckMask(mask, known));
  ASSIGN_OR_RETURN(const ExclusiveSection lock, store_.Lock());
  ASSIGN_OR_RETURN(const std::unique_ptr<Record> record, store_.Read<Record>(scope_, id));
  const std::string name = absl::StrCat(Record::kKind, " profile ", id);
  const mrc_ctl_profile_state from = record->state;
  const int64_t to = (mask & kState) != 0 ? change.profile_state : from;
  RETURN_IF_ERROR(Require((mask & kCurrentState) == 0 || change.cur_profile_state == from,
                          name + " is not in the state that the change expects"));
  RETURN_IF_ERROR(Require(to <= MRC_CTL_PROFILE_ONLINE && std::abs(to - from) <= 1,
                          "a profile moves one step at a time between INIT, OFFLINE and ONLINE"));
  if (to == MRC_CTL_PROFILE_INIT) {
    RETURN_IF_ERROR(Require((mask & ~(kState | kCurrentState)) == 0, name + " does not exist"));
    return store_.Remove<Record>(scope_, id);
  }
  if (from == MRC_CTL_PROFILE_INIT && Ids<Record>().size() >= kMaxProfiles) {
    return absl::OutOfRangeError(absl::StrCat("the limit is ", kMaxProfiles, " such profiles"));
  }
  if (to < from && store_.UsageOf<Record>(scope_, id).nics != 0) {
    return absl::FailedPreconditionError(name + " is in use; end its QPs first");
  }
  record->state = static_cast<mrc_ctl_profile_state>(to);
  if ((mask & kVendor) != 0) std::ranges::copy(change.vendor_cfg, record->vendor.begin());
  RETURN_IF_ERROR(edit(*record, from));
  return store_.Write(scope_, id, *record);
}

template <typename Record, typename Attributes>
absl::StatusOr<std::unique_ptr<Record>> Editor::Describe(uint64_t id, Attributes& out, int mask,
                                                         int known) const {
  RETURN_IF_ERROR(CheckMask(mask, known));
  ASSIGN_OR_RETURN(std::unique_ptr<Record> record, store_.Read<Record>(scope_, id));
  if ((mask & (kState | kCurrentState)) != 0) {
    out.profile_state = out.cur_profile_state = record->state;
  }
  if ((mask & kVendor) != 0) std::ranges::copy(record->vendor, out.vendor_cfg);
  return record;
}

inline bool StaysOnline(mrc_ctl_profile_state from, mrc_ctl_profile_state to) {
  return from == MRC_CTL_PROFILE_ONLINE && to == MRC_CTL_PROFILE_ONLINE;
}

}  // namespace spraynic::control
