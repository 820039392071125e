// Any text is refused or compiles, and a filter inside `!( )` gives the opposite answer.
#include <array>
#include <cstdlib>

#include "fs/filter/filter.h"
#include "tests/unit/sample_event.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace fs = utracefs::fs;
  static const fs::sample::Symbols kSymbols;
  static const std::array<fs::sample::Item, 3> kItems{
      {{0, ""}, {0x1001, "apple"}, {~std::uint64_t{0}, "[cherry pie]*"}}};
  const fs::FilterScope scope{fs::sample::format(), kSymbols, 8};

  const std::string_view text(reinterpret_cast<const char*>(data), size);
  const auto filter = fs::Filter::parse(text, scope);
  if (!filter) {
    if (static_cast<std::size_t>(filter.error().column) > size + 2) std::abort();
    return 0;
  }
  const auto opposite = fs::Filter::parse("!(" + std::string(text) + " )", scope);
  if (!opposite) {
    if (opposite.error().code != E2BIG) std::abort();
    return 0;
  }
  for (const fs::sample::Item& item : kItems) {
    if (filter->matches(item.record()) == opposite->matches(item.record())) std::abort();
  }
  return 0;
}
