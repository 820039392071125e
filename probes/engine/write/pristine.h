#pragma once

#include <functional>

#include "probes/arch/patch.h"
#include "probes/elf/image.h"
#include "probes/engine/process/process.h"

/// The quick way to patch a module that has just been mapped. Its pages are known to be the
/// file's, so they are not read, and neighbouring ones are written together.
namespace utracefs::probes {

/// Whether nothing has been written to those pages, as by the loader or a debugger. False if the
/// kernel will not say.
bool is_pristine(const Process& process, Range<RemoteAddress> range);

using WriteCode = std::function<Result<void>(RemoteAddress, std::span<const std::uint8_t>)>;

/// Writes `patches`, page by page from the lowest, with the file's own bytes between them. They
/// must lie in one segment of the module at `bias`.
Result<void> patch_pristine(const Image& image, std::uint64_t bias, std::span<const Patch> patches,
                            const WriteCode& write);

}  // namespace utracefs::probes
