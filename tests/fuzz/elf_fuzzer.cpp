// Reads any bytes as an ELF file, analyses it, plans patches in it and unwinds through it.
//
// The seeds are tests/programs/{shapes,shapes_fixed,libnames}.cpp, linked to be small.
// sources: probes/code/sweep.cpp probes/code/functions.cpp probes/code/runtimes.cpp
// sources: probes/code/data_references.cpp probes/code/return_hazards.cpp
#include <sys/mman.h>

#include <cstdlib>

#include "tests/unit/exercise_image.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace utracefs::probes;
  utracefs::UniqueFd file(::memfd_create("input", 0));
  if (::write(file.get(), data, size) != static_cast<ssize_t>(size)) std::abort();
  const auto image = Image::open(std::move(file), {});
  if (image && !images::exercise(*image)) std::abort();
  return 0;
}
