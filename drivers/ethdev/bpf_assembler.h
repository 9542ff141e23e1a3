// Builds an eBPF program that picks out some frames, and loads it into the kernel.
#pragma once

#include <linux/bpf.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/base/file_descriptor.h"

namespace spraynic::ethdev {

class BpfAssembler {
 public:
  // The jumps that wait for a place.
  struct Label {
    std::vector<size_t> jumps;
  };
  enum Register : uint8_t { kR0, kR1, kR2, kR3, kR4, kR5, kR6, kR7, kR8, kR9, kFramePointer };
  static constexpr Register kContext = kR6;

  BpfAssembler() { Combine(BPF_MOV, kContext, kR1); }

  // Where frames go that the program does not pick.
  Label& other() { return other_; }

  // `operation` is BPF_MOV, BPF_ADD or the like.
  void Compute(uint8_t operation, Register to, int32_t value) {
    Emit(BPF_ALU64 | operation | BPF_K, to, kR0, 0, value);
  }
  void Combine(uint8_t operation, Register to, Register from) {
    Emit(BPF_ALU64 | operation | BPF_X, to, from, 0, 0);
  }
  // `size` is BPF_B, BPF_H or BPF_W.
  void Load(uint8_t size, Register to, Register base, int16_t offset) {
    Emit(BPF_LDX | BPF_MEM | size, to, base, offset, 0);
  }
  void LoadMap(Register to, int map) {
    Emit(BPF_LD | BPF_IMM | BPF_DW, to, Register{BPF_PSEUDO_MAP_FD}, 0, map);
    Emit(0, kR0, kR0, 0, 0);
  }

  // Compares the low 32 bits. `test` is BPF_JEQ, BPF_JNE or the like.
  void JumpIf(uint8_t test, Register left, uint32_t right, Label& label) {
    label.jumps.push_back(code_.size());
    Emit(BPF_JMP32 | test | BPF_K, left, kR0, 0, right);
  }
  void JumpIfAbove(Register left, Register right, Label& label) {
    label.jumps.push_back(code_.size());
    Emit(BPF_JMP | BPF_JGT | BPF_X, left, right, 0, 0);
  }
  void Jump(Label& label) {
    label.jumps.push_back(code_.size());
    Emit(BPF_JMP | BPF_JA, kR0, kR0, 0, 0);
  }
  void Place(Label& label) {
    for (const size_t jump : std::exchange(label.jumps, {})) {
      code_[jump].off = code_.size() - jump - 1;
    }
  }

  void Call(int32_t helper) { Emit(BPF_JMP | BPF_CALL, kR0, kR0, 0, helper); }

  // The verdict on a frame that it picks is in R0.
  absl::StatusOr<FileDescriptor> Finish(bpf_prog_type type, int32_t other_verdict);

 private:
  void Exit() { Emit(BPF_JMP | BPF_EXIT, kR0, kR0, 0, 0); }
  void Emit(uint8_t code, Register to, Register from, int16_t offset, int32_t value) {
    code_.push_back({.code = code, .dst_reg = to, .src_reg = from, .off = offset, .imm = value});
  }

  std::vector<bpf_insn> code_;
  Label other_;
};

// The program runs at `hook`, a bpf_attach_type, for as long as the result is open.
absl::StatusOr<FileDescriptor> AttachBpf(const FileDescriptor& program, unsigned interface,
                                         int hook);

}  // namespace spraynic::ethdev
