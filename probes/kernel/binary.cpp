#include "probes/kernel/binary.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "probes/base/task.h"
#include "probes/base/text.h"
#include "probes/elf/elf_file.h"
#include "probes/libc/program.h"

namespace utracefs::probes::kernel {
namespace {

Result<std::shared_ptr<Binary>> open_binary(const std::string& path, const std::string& root) {
  UniqueFd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!fd || ::fstat(fd.get(), &status) != 0) return os_error(printable(path));
  if (!S_ISREG(status.st_mode)) return Error{EINVAL, printable(path) + " is not a regular file"};
  std::error_code ignored;
  const std::string resolved =
      std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", fd.get()), ignored);
  auto image = Image::open(std::move(fd), {resolved, root});
  UTRACEFS_TRY(image);
  const auto binary = std::make_shared<Binary>();
  binary->image = *std::move(image);
  binary->name = base_name(resolved);
  binary->file = {status.st_dev, status.st_ino};
  binary->changed_at = status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
  binary->is_go = binary->image->file().section(".go.buildinfo") != nullptr ||
                  binary->image->file().section(".gopclntab") != nullptr;
  // The symbols are indexed on first use, and that is to be on this thread.
  (void)binary->image->find("main");
  return binary;
}

/// One that cannot be read is left out, and its probes stay pending.
void add_library(Program& program, const std::string& path, const std::string& root) {
  const auto library = open_binary(path, root);
  if (library && std::ranges::count(program, (*library)->file, &Binary::file) == 0) {
    program.push_back(*library);
  }
}

}  // namespace

bool Binary::fits(const SymbolLocation& location) const {
  if (location.file) return *location.file == file;
  const std::string_view soname = image->soname();
  const std::string_view given = location.module;
  return given.empty() || given == name || given == module() || given == soname ||
         given == soname.substr(0, soname.find(".so"));
}

Result<Program> open_program(pid_t pid, const std::string& path) {
  const std::string root = fmt::format("/proc/{}/root", pid);
  const std::string file = path.empty() ? fmt::format("/proc/{}/exe", pid) : root + path;
  const auto executable = open_binary(file, root);
  UTRACEFS_TRY(executable);
  const libc::Program judged(AT_FDCWD, file.c_str(), 0);
  const bool has_other_libc = judged.obstacle() == agent::Obstacle::kOtherLibc;
  Binary& binary = **executable;
  binary.is_executable = true;
  binary.is_static = judged.obstacle() == agent::Obstacle::kStatic;
  binary.may_meet_agent = !binary.is_static && !has_other_libc;
  if (binary.may_meet_agent && !binary.is_go) {
    return Error{EMEDIUMTYPE, "it is not a Go, static or musl program"};
  }

  Program program = {*executable};
  if (!has_other_libc) return program;
  add_library(program, root + std::string(judged.loader()), root);
  if (!path.empty()) return program;
  for (const MapEntry& entry : read_memory_map(pid)) {
    if (entry.executable && !entry.deleted && entry.path.starts_with('/')) {
      add_library(program, root + entry.path, root);
    }
  }
  return program;
}

}  // namespace utracefs::probes::kernel
