#include "probes/elf/debug_file.h"

#include <fmt/core.h>

#include <boost/crc.hpp>

#include "probes/elf/regular_file.h"

namespace utracefs::probes {
namespace {

constexpr std::string_view kDebugDirectory = "/usr/lib/debug";

std::uint32_t debug_link_checksum(const ElfFile& file) {
  constexpr std::uint64_t kChunk = 1 << 20;
  boost::crc_32_type crc;
  for (std::uint64_t offset = 0; offset < file.size(); offset += kChunk) {
    const auto bytes = file.read_at_offset<std::uint8_t>(offset, kChunk);
    crc.process_bytes(bytes.data(), bytes.size());
  }
  return crc.checksum();
}

bool describes_same_build(const ElfFile& file, const ElfFile& debug) {
  if (!file.build_id().empty()) return file.build_id() == debug.build_id();
  return debug.size() <= ElfFile::kMaxTableBytes &&
         debug_link_checksum(debug) == file.debug_link().crc;
}

std::vector<std::string> debug_file_candidates(const ElfFile& file, const Image::Origin& origin) {
  std::vector<std::string> paths;
  if (file.build_id().size() >= 2) {
    std::string id;
    for (const std::uint8_t byte : file.build_id()) id += fmt::format("{:02x}", byte);
    const std::string path =
        fmt::format("{}/.build-id/{}/{}.debug", kDebugDirectory, id.substr(0, 2), id.substr(2));
    paths.push_back(origin.root + path);
    // A container seldom holds debug files, but its host may.
    if (!origin.root.empty()) paths.push_back(path);
  }
  const std::string& name = file.debug_link().name;
  if (!name.empty() && name.find('/') == std::string::npos) {
    const std::string directory = origin.path.substr(0, origin.path.rfind('/') + 1);
    paths.push_back(fmt::format("{}{}{}", origin.root, directory, name));
    paths.push_back(fmt::format("{}{}.debug/{}", origin.root, directory, name));
    paths.push_back(fmt::format("{}{}{}{}", origin.root, kDebugDirectory, directory, name));
  }
  return paths;
}

}  // namespace

std::optional<ElfFile> find_debug_file(const ElfFile& file, const Image::Origin& origin) {
  for (const std::string& path : debug_file_candidates(file, origin)) {
    UniqueFd fd = open_if_regular(path);
    if (!fd) continue;
    Result<ElfFile> debug = ElfFile::open(std::move(fd));
    if (debug && debug->section(".symtab") != nullptr && describes_same_build(file, *debug)) {
      return *std::move(debug);
    }
  }
  return std::nullopt;
}

}  // namespace utracefs::probes
