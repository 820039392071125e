#include "probes/elf/debug_file.h"

#include <fmt/core.h>
#include <lzma.h>
#include <sys/mman.h>

#include <boost/crc.hpp>

#include "probes/elf/regular_file.h"

namespace utracefs::probes {
namespace {

constexpr std::string_view kDebugDirectory = "/usr/lib/debug";
constexpr std::uint64_t kMaxMiniDebugBytes = 256 << 20;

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
  std::vector<std::string> paths = build_id_paths(file.build_id(), origin);
  const std::string& name = file.debug_link().name;
  if (!name.empty() && name.find('/') == std::string::npos) {
    const std::string directory = origin.path.substr(0, origin.path.rfind('/') + 1);
    // The process whose root it was may have gone by now, so ours is tried too.
    for (const std::string& root : {origin.root, std::string()}) {
      paths.push_back(fmt::format("{}{}{}", root, directory, name));
      paths.push_back(fmt::format("{}{}.debug/{}", root, directory, name));
      paths.push_back(fmt::format("{}{}{}{}", root, kDebugDirectory, directory, name));
      if (root.empty()) break;
    }
  }
  return paths;
}

}  // namespace

std::vector<std::string> build_id_paths(std::span<const std::uint8_t> build_id,
                                        const Image::Origin& origin) {
  if (build_id.size() < 2) return {};
  std::string id;
  for (const std::uint8_t byte : build_id) id += fmt::format("{:02x}", byte);
  const std::string path =
      fmt::format("{}/.build-id/{}/{}.debug", kDebugDirectory, id.substr(0, 2), id.substr(2));
  if (origin.root.empty()) return {path};
  // A container seldom holds debug files, but its host may.
  return {origin.root + path, path};
}

std::optional<ElfFile> unpack_mini_debug_file(const ElfFile& file) {
  const ElfFile::Section* section = file.section(".gnu_debugdata");
  if (section == nullptr) return std::nullopt;
  const auto packed = file.read_at_offset<std::uint8_t>(
      section->header.sh_offset, std::min(section->header.sh_size, kMaxMiniDebugBytes));
  lzma_stream stream = LZMA_STREAM_INIT;
  const std::unique_ptr<lzma_stream, decltype(&lzma_end)> owner(&stream, lzma_end);
  lzma_ret state = lzma_stream_decoder(&stream, kMaxMiniDebugBytes, 0);
  stream.next_in = packed.data();
  stream.avail_in = packed.size();

  UniqueFd unpacked(::memfd_create("gnu_debugdata", MFD_CLOEXEC));
  std::vector<std::uint8_t> chunk(1 << 16);
  while (state == LZMA_OK && stream.total_out <= kMaxMiniDebugBytes) {
    stream.next_out = chunk.data();
    stream.avail_out = chunk.size();
    state = lzma_code(&stream, LZMA_FINISH);
    const ssize_t size = stream.next_out - chunk.data();
    if (::write(unpacked.get(), chunk.data(), size) != size) return std::nullopt;
  }
  if (state != LZMA_STREAM_END) return std::nullopt;
  Result<ElfFile> mini = ElfFile::open(std::move(unpacked));
  return mini ? std::optional(*std::move(mini)) : std::nullopt;
}

std::optional<ElfFile> find_debug_file(const ElfFile& file, const Image::Origin& origin,
                                       std::string_view wanted) {
  for (const std::string& path : debug_file_candidates(file, origin)) {
    UniqueFd fd = open_if_regular(path);
    if (!fd) continue;
    Result<ElfFile> debug = ElfFile::open(std::move(fd));
    if (debug && debug->section(wanted) != nullptr && describes_same_build(file, *debug)) {
      return *std::move(debug);
    }
  }
  return std::nullopt;
}

}  // namespace utracefs::probes
