// Builds a classic BPF program, which sockets and seccomp take from any user.
#pragma once

#include <linux/filter.h>

#include <cstdint>
#include <vector>

namespace spraynic::ethdev {

class ClassicBpf {
 public:
  // Into the accumulator. `size` is BPF_B, BPF_H or BPF_W.
  void Load(uint16_t size, uint32_t offset) { Emit(BPF_LD | BPF_ABS | size, offset); }

  // What `emit_body` adds runs only if the accumulator holds `value`, and must end in a return.
  template <typename EmitBody>
  void When(uint32_t value, EmitBody emit_body) {
    const size_t test = code_.size();
    Emit(BPF_JMP | BPF_JEQ | BPF_K, value);
    emit_body();
    code_[test].jf = code_.size() - test - 1;
  }
  void ReturnWhen(uint32_t value, uint32_t result) {
    When(value, [&] { Return(result); });
  }

  void Return(uint32_t result) { Emit(BPF_RET | BPF_K, result); }
  void ReturnAccumulatorShiftedRight(uint32_t bits) {
    Emit(BPF_ALU | BPF_RSH | BPF_K, bits);
    Emit(BPF_RET | BPF_A, 0);
  }

  // Points into this object.
  sock_fprog program() { return {static_cast<uint16_t>(code_.size()), code_.data()}; }

 private:
  void Emit(uint16_t code, uint32_t constant) { code_.push_back({.code = code, .k = constant}); }

  std::vector<sock_filter> code_;
};

}  // namespace spraynic::ethdev
