#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "probes/arch/x86_64/registers.h"

namespace utracefs::probes {

/// An operand as the assembler takes it, which is how a marker describes an argument.
///
/// It stands for `symbol` + `displacement` + (`base` >> `shift`) + `index` * `scale`, or for the
/// memory there, or for a vector register.
struct Operand {
  bool in_memory = false;
  std::string symbol;
  std::int64_t displacement = 0;
  std::optional<Register> base;
  unsigned shift = 0;
  std::optional<Register> index;
  unsigned scale = 1;
  std::optional<unsigned> vector;
};

/// Parses such as `%eax`, `$5`, `-8(%rbp,%rax,4)` and `8+table(%rip)`. Empty for thread-local ones.
std::optional<Operand> parse_operand(std::string_view text);

}  // namespace utracefs::probes
