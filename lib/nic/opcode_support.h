// Which operations each kind of QP has.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

#include "absl/status/status.h"

namespace spraynic {

// What carries an RC QP. Every other type is always RoCEv2.
enum class Transport : uint8_t { kRoce, kMrc, kUet };

class OpcodeSupport {
 public:
  OpcodeSupport(ibv_qp_type type, Transport transport);

  Transport transport() const { return transport_; }
  bool Has(ibv_wr_opcode opcode) const {
    const auto bit = static_cast<uint32_t>(opcode);
    return bit < 32 && (opcodes_ >> bit & 1) != 0;
  }

  // Says what is missing, and where it can be had.
  [[gnu::cold]] absl::Status Refusal(ibv_wr_opcode opcode) const;

 private:
  Transport transport_;
  uint32_t opcodes_;
};

}  // namespace spraynic
