// What a program expects of the traffic of a group of QPs.
#pragma once

#include <mrc.h>

#include <cstdint>
#include <mutex>

#include "lib/libmrc/context.h"

struct mrc_qp_hint : spraynic::verbs::Resource {
  explicit mrc_qp_hint(mrc_context& parent) : membership(parent, *this) {}

  absl::Status Modify(const mrc_qp_hint_attr& change, int mask);
  mrc_qp_hint_attr attributes();
  // How many QPs share the busier of the links at a QP's two ends.
  uint32_t Sharers();

  const mrc_context::Membership membership;

 private:
  std::mutex mutex_;
  mrc_qp_hint_attr attributes_{};
};
