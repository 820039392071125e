#include "daemon/program_file.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include "daemon/kernel_targets.h"
#include "daemon/system/files.h"
#include "daemon/system/process.h"
#include "probes/base/text.h"
#include "probes/libc/program.h"

namespace utracefs::cli {
namespace {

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

bool lacks_glibc(const libc::Program& program) {
  return program.obstacle() == agent::Obstacle::kStatic ||
         program.obstacle() == agent::Obstacle::kOtherLibc;
}

/// Empty if nothing in the program keeps the agent out.
std::string why_untraceable(const libc::Program& program) {
  using enum agent::Obstacle;
  switch (program.obstacle()) {
    case kPrivileged:
      return "it is setuid, setgid or has capabilities, so the loader would ignore the agent; run "
             "a plain copy of it, or start it and attach as root";
    case k32Bit:
      return "it is a 32-bit program; use an x86-64 build of it";
    case kOtherProcessor:
      return "it is for another processor; use an x86-64 build of it";
    case kStatic:
      return "it is statically linked, so it cannot load the agent; use a dynamically linked "
             "build of it, or --kernel";
    case kOtherLibc:
      return fmt::format("its loader, {}, is not glibc's; use a build for glibc, or --kernel",
                         printable(program.loader()));
    default:
      return {};
  }
}

}  // namespace

Result<Traceable> check_traceable(const std::string& name, const std::string& directory) {
  const std::string path = find_in_path(name);
  const libc::Program program(AT_FDCWD, path.c_str(), 0);
  if (!program.may_run() || ::access(path.c_str(), X_OK) != 0) return Traceable{};
  if (lacks_glibc(program) || looks_like_go(program.path())) {
    const Result<std::string> file = canonical_path(program.path());
    UTRACEFS_TRY(file);
    const Result<bool> joined = join_by_kernel(directory, ::getpid(), *file);
    UTRACEFS_TRY(joined);
    if (*joined) return Traceable{.is_kernels = true};
  }
  if (const std::string reason = why_untraceable(program); !reason.empty()) {
    return Error{ENOEXEC, fmt::format("cannot trace {}: {}", printable(program.path()), reason)};
  }
  return Traceable{agent::Note::of(program.tight_limit(), path)};
}

bool has_no_glibc(pid_t pid) {
  const std::string path = fmt::format("/proc/{}/exe", pid);
  return lacks_glibc(libc::Program(AT_FDCWD, path.c_str(), 0));
}

}  // namespace utracefs::cli
