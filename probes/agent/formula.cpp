#include "probes/agent/formula.h"

namespace utracefs::agent {

bool run_steps(const Step* steps, std::uint64_t count, const HitFrame& frame,
               const std::uint64_t* saved, const Memory& memory, StepStack& stack) {
  std::uint64_t* next = stack;
  for (const Step* step = steps; step != steps + count; ++step) {
    switch (step->op) {
      case Step::Op::kConstant:
        *next++ = step->number;
        break;
      case Step::Op::kRegister:
        *next++ = frame.registers[step->number];
        break;
      case Step::Op::kVector:
        *next++ = machine::vector_word(step->number);
        break;
      case Step::Op::kSaved:
        *next++ = saved[step->number];
        break;
      case Step::Op::kAddress:
        *next++ = process.control->biases[step->file] + step->number;
        break;
      case Step::Op::kLoad: {
        const std::uint64_t address = next[-1];
        next[-1] = 0;
        if (memory.read(address, &next[-1], step->number) != step->number) return false;
        break;
      }
      case Step::Op::kSelect:
        next -= 2;
        next[-1] = next[-1] != 0 ? next[0] : next[1];
        break;
      default:
        --next;
        next[-1] = apply(step->op, next[-1], next[0]);
    }
  }
  return true;
}

}  // namespace utracefs::agent
