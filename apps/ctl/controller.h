// The controller API in the terms of the command: whole profiles, and errors as Status.
#pragma once

#include <mrc_ctl.h>
#include <spraynic/mrc_extensions.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/control/records.h"
#include "lib/wire/address.h"

namespace spraynic::ctl {

using Kind = spraynic_profile_kind;

struct EvProfile {
  mrc_ctl_profile_state state{};
  mrc_ctl_ev_mode mode = MRC_CTL_EV_MODE_AUTO;
  uint64_t format_id = 0;  // 0 for none.
  control::EvLayout layout;
  uint32_t count = 0;
  uint32_t min_active = 0;
  std::vector<mrc_ctl_ev_op_entry> evs;
};

class Controller {
 public:
  // On the fabric and the host that the environment names.
  static absl::StatusOr<std::unique_ptr<Controller>> Open();
  Controller(const Controller&) = delete;
  Controller& operator=(const Controller&) = delete;
  ~Controller() { ibv_close_device(device_); }

  mrc_context* context() const { return context_; }
  int port_count() const { return port_count_; }

  absl::StatusOr<std::vector<uint64_t>> Ids(Kind kind) const;
  // Each fails if there is no such profile.
  absl::StatusOr<control::FormatRecord> Format(uint64_t id) const;
  absl::StatusOr<EvProfile> Ev(uint64_t id) const;
  absl::StatusOr<control::CcRecord> Cc(uint64_t id) const;

  // Each leaves a new profile ONLINE, or none.
  absl::Status Create(uint64_t id, control::FormatRecord format);
  absl::Status Create(uint64_t id, EvProfile profile);
  absl::Status Create(uint64_t id, const control::CcRecord& cc);
  absl::Status Delete(Kind kind, uint64_t id);

  absl::Status ChangeEvs(uint64_t id, mrc_ctl_ev_op op, std::span<mrc_ctl_ev_op_entry> entries);
  absl::Status Retune(uint64_t id, const mrc_ctl_cc_nscc_cfg& nscc);

  absl::StatusOr<bool> PortEnabled(int port) const;
  absl::Status EnablePort(int port, bool enabled);

  // The round trip of each EV in nanoseconds, or nothing where no answer came.
  absl::StatusOr<std::vector<std::optional<uint32_t>>> Probe(const IpAddress& target,
                                                             mrc_ctl_ev_fmt_mode mode,
                                                             std::span<const mrc_ctl_ev> evs,
                                                             uint32_t timeout_ns);

 private:
  explicit Controller(ibv_context* device) : device_(device) {}

  absl::Status CheckExists(Kind kind, uint64_t id, bool expected = true) const;
  absl::Status MoveTo(Kind kind, uint64_t id, mrc_ctl_profile_state state);
  // Brings a new profile ONLINE, or removes it if that or `so_far` fails.
  absl::Status Finish(Kind kind, uint64_t id, absl::Status so_far = absl::OkStatus());

  ibv_context* const device_;
  mrc_context* context_ = nullptr;
  int port_count_ = 0;
};

// For a call that gives 0, or another value with errno set.
absl::Status Checked(int result, const char* action);

}  // namespace spraynic::ctl
