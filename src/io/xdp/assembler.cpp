#include "io/xdp/assembler.h"

namespace spindrift::io::xdp {

void Assembler::point(Register to, Place place) {
  copy(to, place.base);
  compute(BPF_ADD, to, static_cast<int>(place.offset));
}

// The one instruction of double length.
void Assembler::point_to_map(Register to, int map) {
  emit(BPF_LD | BPF_DW, to, static_cast<Register>(BPF_PSEUDO_MAP_FD), 0, map);
  emit(0, kR0, kR0, 0, 0);
}

void Assembler::leave_with(int result) {
  compute(BPF_MOV, kR0, result);
  emit(BPF_JMP | BPF_EXIT, kR0, kR0, 0, 0);
}

void Assembler::jump_if_number(Register left, unsigned test, int right, Label to) {
  jumps_[code_.size()] = to;
  emit(BPF_JMP | BPF_K | test, left, kR0, 0, right);
}

void Assembler::jump_if(Register left, unsigned test, Register right, Label to) {
  jumps_[code_.size()] = to;
  emit(BPF_JMP | BPF_X | test, left, right, 0, 0);
}

std::vector<bpf_insn> Assembler::finish() {
  for (const auto& [at, to] : jumps_) code_[at].off = static_cast<std::int16_t>(labels_.at(to) - at - 1);
  return std::move(code_);
}

void Assembler::emit(unsigned code, Register to, Register from, std::ptrdiff_t offset, int number) {
  bpf_insn& instruction = code_.emplace_back(bpf_insn{
      .code = static_cast<std::uint8_t>(code), .off = static_cast<std::int16_t>(offset), .imm = number});
  instruction.dst_reg = to & 0xf;
  instruction.src_reg = from & 0xf;
}

}  // namespace spindrift::io::xdp
