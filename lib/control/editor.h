// The rules by which a controller reads and changes the state of one scope.
#pragma once

#include <mrc_ctl.h>

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "lib/control/store.h"

namespace spraynic::control {

// The methods are the calls of mrc_ctl.h. One that fails has changed nothing. Errors use
// InvalidArgument for EINVAL, OutOfRange for E2BIG, NotFound for ENOENT and FailedPrecondition for
// EBUSY.
class Editor {
 public:
  // `default_ev_count` is for automatic profiles that give no count.
  Editor(Store& store, Scope scope, int port_count, uint32_t default_ev_count)
      : store_(store),
        scope_(scope),
        port_count_(port_count),
        default_ev_count_(default_ev_count) {}

  absl::Status QueryDevice(mrc_ctl_device_attr& out) const;
  template <typename Record>
  std::vector<uint64_t> Ids() const {
    return store_.Ids<Record>(scope_);
  }

  absl::Status Modify(uint8_t port, const mrc_ctl_port_attr& change, int mask);
  absl::Status Query(uint8_t port, mrc_ctl_port_attr& out, int mask) const;

  absl::Status Modify(uint64_t id, const mrc_ctl_ev_fmt_profile_attr& change, int mask);
  absl::Status Query(uint64_t id, mrc_ctl_ev_fmt_profile_attr& out, int mask) const;

  absl::Status Modify(uint64_t id, const mrc_ctl_cc_profile_attr& change, int mask);
  absl::Status Query(uint64_t id, mrc_ctl_cc_profile_attr& out, int mask) const;

  // ev_editor.cc
  absl::Status Modify(uint64_t id, const mrc_ctl_ev_profile_attr& change, int mask);
  absl::Status Query(uint64_t id, mrc_ctl_ev_profile_attr& out, int mask) const;

 private:
  // The states and the vendor's bytes, which all profiles treat alike, around `edit`. That is given
  // the record in its new state, and the state that it had.
  template <typename Record, typename Attributes, typename Edit>
  absl::Status Change(uint64_t id, const Attributes& change, int mask, int known, Edit edit);
  template <typename Record, typename Attributes>
  absl::StatusOr<std::unique_ptr<Record>> Describe(uint64_t id, Attributes& out, int mask,
                                                   int known) const;

  absl::Status CheckPort(uint8_t port, int mask) const;
  absl::Status CheckFormatUnused(uint64_t id) const;
  absl::Status TakeShape(EvRecord& profile, const mrc_ctl_ev_profile_attr& change, int mask) const;
  void Populate(uint64_t id, EvRecord& profile) const;

  Store& store_;
  Scope scope_;
  int port_count_;
  uint32_t default_ev_count_;
};

}  // namespace spraynic::control
