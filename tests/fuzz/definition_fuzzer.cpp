// Any line is either refused with a caret near it, or lists as a line that means the same.
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "fs/probe/probe_command.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace utracefs::fs;
  const CommandLine line({reinterpret_cast<const char*>(data), size});
  const auto command = parse_probe_command(line);
  if (!command) {
    const int column = command.error().column;
    if (column < 0 || column > line.column(line.size()) + int{kMaxExpressionLength}) std::abort();
    return 0;
  }
  for (const Argument& argument : command->arguments) {
    if (argument.fetch.loads.size() > utracefs::probes::kMaxLoads) std::abort();
  }
  const auto again = parse_probe_command(CommandLine(print_probe_command(*command)));
  if (!again || *again != *command) std::abort();
  return 0;
}
