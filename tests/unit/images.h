#pragma once

#include <fcntl.h>
#include <sys/mman.h>

#include <stdexcept>
#include <string>

#include "probes/base/text.h"
#include "probes/elf/image.h"

/// ELF files for tests to examine.
namespace utracefs::probes::images {

inline const std::string kLibc = "/lib/x86_64-linux-gnu/libc.so.6";
inline const std::string kLoader = "/lib64/ld-linux-x86-64.so.2";

inline std::string program_path(const std::string& name) {
  return UTRACEFS_TEST_PROGRAMS "/" + name;
}

template <typename T>
T value_of(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return *std::move(result);
}

inline std::shared_ptr<const Image> open_path(const std::string& path,
                                              const std::string& root = "") {
  return value_of(
      Image::open(UniqueFd(::open((root + path).c_str(), O_RDONLY | O_CLOEXEC)), {path, root}));
}

inline Result<std::shared_ptr<const Image>> open_bytes(std::string_view bytes) {
  UniqueFd file(::memfd_create("image", MFD_CLOEXEC));
  if (::write(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes)) {
    return os_error("write");
  }
  return Image::open(std::move(file), {});
}

inline ImageAddress address_of(const Image& image, std::string_view name) {
  return value_of(image.find(name))->address;
}

}  // namespace utracefs::probes::images
