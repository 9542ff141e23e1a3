// An MRC QP: a verbs QP, and the attributes that verbs has no place for.
#pragma once

#include <mrc.h>

#include <cstdint>
#include <memory>
#include <optional>

#include "lib/libmrc/context.h"
#include "lib/verbs/qp.h"

namespace spraynic::libmrc {

// Half the range of the RQMSN, so that its order is never in doubt.
inline constexpr uint16_t kMaxImmediates = 1 << 15;

}  // namespace spraynic::libmrc

struct mrc_qp : spraynic::verbs::Resource {
  static spraynic::verbs::Made<mrc_qp> Create(mrc_context& parent, const mrc_qp_init_attr& request);

  spraynic::verbs::Qp& verbs_qp() const { return *qp_; }
  const mrc_qp_init_attr& request() const { return request_; }

  // These two are guarded by the device.
  const mrc_qp_attr& attributes() const { return attributes_; }
  absl::Status Modify(spraynic::Nic& nic, const ibv_qp_attr& verbs_change, int verbs_mask,
                      const mrc_qp_attr& change, int mask);

 private:
  mrc_qp(mrc_context& parent, const mrc_qp_init_attr& request)
      : membership_(parent, *this), request_(request) {}

  void TakeDefaults(const spraynic::Nic& nic);
  absl::StatusOr<spraynic::mrc::ConnectionConfig> ConfigFor(const spraynic::Nic& nic,
                                                            const mrc_qp_attr& next,
                                                            int mask) const;

  const mrc_context::Membership membership_;
  const mrc_qp_init_attr request_;
  mrc_qp_attr attributes_{};
  std::optional<Use> hint_use_;
  std::unique_ptr<spraynic::verbs::Qp> qp_;
};
