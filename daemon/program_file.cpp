#include "daemon/program_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <gelf.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <memory>

#include "daemon/system/process.h"
#include "probes/base/text.h"
#include "probes/base/unique_fd.h"

namespace utracefs::cli {
namespace {

/// How deep Linux follows scripts that interpret scripts.
constexpr int kMaxInterpreters = 5;
constexpr std::string_view kGlibcLoader = "ld-linux-x86-64.so";

std::string find_in_path(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  const std::string path = environment("PATH");
  for (const std::string& directory : split(path.empty() ? "/bin:/usr/bin" : path, ":")) {
    std::string candidate = fmt::format("{}/{}", directory, name);
    struct stat status{};
    if (::stat(candidate.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
        ::access(candidate.c_str(), X_OK) == 0) {
      return candidate;
    }
  }
  return {};
}

/// Up to 256 bytes, which is as much as Linux reads of a script's first line.
std::string text_at(int file, off_t offset) {
  std::array<char, 257> text{};
  return ::pread(file, text.data(), text.size() - 1, offset) > 0 ? text.data() : "";
}

bool gains_privilege(const std::string& path) {
  struct stat status{};
  struct statvfs filesystem{};
  if (::stat(path.c_str(), &status) != 0 || ::statvfs(path.c_str(), &filesystem) != 0 ||
      (filesystem.f_flag & ST_NOSUID) != 0) {
    return false;
  }
  constexpr mode_t kSetGroup = S_ISGID | S_IXGRP;
  return ((status.st_mode & S_ISUID) != 0 && status.st_uid != ::getuid()) ||
         ((status.st_mode & kSetGroup) == kSetGroup && status.st_gid != ::getgid()) ||
         (::getuid() != 0 && ::getxattr(path.c_str(), "security.capability", nullptr, 0) > 0);
}

std::string loader_of(Elf* elf, int file) {
  GElf_Phdr segment;
  for (int index = 0; gelf_getphdr(elf, index, &segment) != nullptr; ++index) {
    if (segment.p_type == PT_INTERP) return text_at(file, static_cast<off_t>(segment.p_offset));
  }
  return {};
}

bool needs_library(Elf* elf, std::string_view prefix) {
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr || header.sh_type != SHT_DYNAMIC) continue;
    Elf_Data* data = elf_getdata(section, nullptr);
    GElf_Dyn entry;
    for (int index = 0; gelf_getdyn(data, index, &entry) != nullptr; ++index) {
      const char* name =
          entry.d_tag == DT_NEEDED ? elf_strptr(elf, header.sh_link, entry.d_un.d_val) : nullptr;
      if (name != nullptr && std::string_view(name).starts_with(prefix)) return true;
    }
  }
  return false;
}

Error untraceable(const std::string& path, std::string_view reason) {
  return {ENOEXEC, fmt::format("cannot trace {}: {}", printable(path), reason)};
}

Result<ProgramNeeds> check_binary(const std::string& path, int file) {
  if (gains_privilege(path)) {
    return untraceable(path,
                       "it is setuid, setgid or has capabilities, so the loader would ignore the "
                       "agent; run a plain copy of it, or start it and attach as root");
  }
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_begin(file, ELF_C_READ, nullptr), elf_end);
  GElf_Ehdr header;
  if (gelf_getehdr(elf.get(), &header) == nullptr) return ProgramNeeds{};
  if (gelf_getclass(elf.get()) != ELFCLASS64) {
    return untraceable(path, "it is a 32-bit program; use an x86-64 build of it");
  }
  if (header.e_machine != EM_X86_64) {
    return untraceable(path, "it is for another processor; use an x86-64 build of it");
  }

  const std::string loader =
      base_name(path).starts_with(kGlibcLoader) ? path : loader_of(elf.get(), file);
  if (loader.empty()) {
    return untraceable(path,
                       "it is statically linked, so it cannot load the agent; use a dynamically "
                       "linked build of it");
  }
  if (!base_name(loader).starts_with(kGlibcLoader)) {
    return untraceable(path, fmt::format("its loader, {}, is not glibc's; use a build for glibc",
                                         printable(loader)));
  }
  return ProgramNeeds{.address_sanitizer = needs_library(elf.get(), "libasan.so")};
}

}  // namespace

Result<ProgramNeeds> check_traceable(const std::string& name) {
  std::string path = find_in_path(name);
  for (int depth = 0; depth <= kMaxInterpreters && ::access(path.c_str(), X_OK) == 0; ++depth) {
    const UniqueFd file(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    const std::string start = text_at(file.get(), 0);
    if (!start.starts_with("#!")) return check_binary(path, file.get());
    const Words interpreter = split(start.substr(2, start.find('\n') - 2), " \t");
    if (interpreter.empty()) break;
    path = interpreter.front();
  }
  return ProgramNeeds{};
}

}  // namespace utracefs::cli
