// Reads any bytes as an ELF file, analyses it, plans patches in it, unwinds through it and finds
// its variables.
//
// The seeds are tests/programs/{shapes,shapes_fixed,libnames}.cpp, and tests/sources/web.c, by gcc
// and by clang with a marker, all linked to be small.
#include <sys/mman.h>

#include <cstdlib>

#include "tests/unit/exercise_image.h"
#include "tests/unit/exercise_source.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace utracefs::probes;
  utracefs::UniqueFd file(::memfd_create("input", 0));
  if (::write(file.get(), data, size) != static_cast<ssize_t>(size)) std::abort();
  const auto image = Image::open(std::move(file), {});
  if (image && (!images::exercise(*image) || !images::exercise_source(*image))) std::abort();
  return 0;
}
