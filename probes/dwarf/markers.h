#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "probes/dwarf/value.h"
#include "probes/elf/image.h"

namespace utracefs::probes {

/// One site of a USDT marker, from .note.stapsdt. Its text is untrusted.
struct Marker {
  std::string provider;
  std::string name;
  ImageAddress address;
  ImageAddress semaphore;              ///< 0 for none.
  std::vector<std::string> arguments;  ///< Each is `SIZE@OPERAND`, with a minus if it is signed.
};

/// Leaves out those that are not in code, or whose semaphore is not in writable data.
std::vector<Marker> read_markers(const Image& image);

/// The test of the marker's semaphore, if the code runs straight from there to the marker and
/// changes nothing that `values` read. While the semaphore is raised, it is as good a site.
std::optional<ImageAddress> find_guard(const Image& image, const Marker& marker,
                                       std::span<const Result<Value>> values);

/// Argument `number`, from 1.
Result<Value> marker_argument(const Image& image, const Marker& marker, std::uint64_t number);

}  // namespace utracefs::probes
