#pragma once

#include <linux/bpf.h>

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

namespace spindrift::io::xdp {

// Writes our one short eBPF program. With libbpf, one package could not serve every distribution: some have
// libbpf.so.0 and others libbpf.so.1, and the static libelf that it needs cannot go into a shared library.
// Loading either at run time would share its log hook and its raising of RLIMIT_MEMLOCK with the application.
class Assembler {
 public:
  enum Register : std::uint8_t { kR0, kR1, kR2, kR3, kR4, kR5, kR6, kR7, kR8, kR9, kStack };
  using Label = std::string_view;

  struct Place {
    Register base;
    std::ptrdiff_t offset;
  };

  // Widths are BPF_B, BPF_H, BPF_W and BPF_DW; operations and tests are the kernel's too.
  void load(unsigned width, Register to, Place from) {
    emit(BPF_LDX | BPF_MEM | width, to, from.base, from.offset, 0);
  }
  void store(unsigned width, Place to, Register from) {
    emit(BPF_STX | BPF_MEM | width, to.base, from, to.offset, 0);
  }
  void store_number(unsigned width, Place to, int number) {
    emit(BPF_ST | BPF_MEM | width, to.base, kR0, to.offset, number);
  }
  void compute(unsigned operation, Register to, int number) {
    emit(BPF_ALU64 | BPF_K | operation, to, kR0, 0, number);
  }
  void copy(Register to, Register from) { emit(BPF_ALU64 | BPF_X | BPF_MOV, to, from, 0, 0); }
  void point(Register to, Place place);
  void point_to_map(Register to, int map);
  void swap_bytes_16(Register in) { emit(BPF_ALU | BPF_END | BPF_TO_BE, in, kR0, 0, 16); }
  void call(bpf_func_id helper) { emit(BPF_JMP | BPF_CALL, kR0, kR0, 0, helper); }
  void leave_with(int result);

  void jump(Label to) { jump_if_number(kR0, BPF_JA, 0, to); }
  void jump_if_number(Register left, unsigned test, int right, Label to);
  void jump_if(Register left, unsigned test, Register right, Label to);
  void label(Label name) { labels_[name] = code_.size(); }

  std::vector<bpf_insn> finish();

 private:
  void emit(unsigned code, Register to, Register from, std::ptrdiff_t offset, int number);

  std::vector<bpf_insn> code_;
  std::map<Label, std::size_t> labels_;
  std::map<std::size_t, Label> jumps_;
};

}  // namespace spindrift::io::xdp
