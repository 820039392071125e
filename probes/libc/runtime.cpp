#include "probes/libc/runtime.h"

#include <elf.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "probes/arch/elf.h"
#include "probes/base/task.h"
#include "probes/base/text.h"
#include "probes/libc/loaded_module.h"
#include "probes/libc/version.h"

namespace utracefs::probes {
namespace {

/// Searches from the top, where the first of several copies of a library lies.
template <typename Predicate>
std::optional<Range<RemoteAddress>> find_export(const std::vector<MapEntry>& map,
                                                const RemoteMemory& memory, Predicate is_wanted,
                                                std::string_view name) {
  for (auto entry = map.rbegin(); entry != map.rend(); ++entry) {
    if (!entry->executable || !is_wanted(*entry)) continue;
    const std::optional<LoadedModule> module = LoadedModule::of(*entry, map, memory);
    if (!module) continue;
    if (const auto found = module->find_all(name); !found.empty()) return found.front();
  }
  return std::nullopt;
}

/// Whether the file is that library: NAME.so.N, or NAME-2.N.so before glibc 2.34.
bool is_glibc_library(const MapEntry& entry, std::string_view library) {
  std::string_view name = base_name(entry.path);
  if (!name.starts_with(library)) return false;
  name.remove_prefix(library.size());
  return name.starts_with(".so.") || name.starts_with("-2.");
}

bool is_32_bit_program(pid_t tid) {
  const UniqueFd file(::open(task_path(tid, "exe").c_str(), O_RDONLY | O_CLOEXEC));
  std::array<unsigned char, EI_NIDENT> ident{};
  return file && ::read(file.get(), ident.data(), ident.size()) > 0 &&
         ident[EI_CLASS] == ELFCLASS32;
}

/// Empty while the kernel is still loading the program.
std::optional<bool> has_interpreter(pid_t tid) {
  const std::string vector = read_task_file(tid, "auxv");
  for (std::size_t at = 0; at + sizeof(Elf64_auxv_t) <= vector.size(); at += sizeof(Elf64_auxv_t)) {
    Elf64_auxv_t entry{};
    std::memcpy(&entry, &vector[at], sizeof entry);
    if (entry.a_type == AT_BASE) return entry.a_un.a_val != 0;
  }
  return std::nullopt;
}

Result<void> check_program_kind(pid_t tid, const std::vector<MapEntry>& map) {
  if (is_32_bit_program(tid)) {
    return Error{ENOEXEC,
                 fmt::format("the process is a 32-bit program; only {} programs can be traced",
                             elf_machine::kName)};
  }
  const std::optional<bool> is_dynamic = has_interpreter(tid);
  if (!is_dynamic) return Error{EAGAIN, "the program has not started", Cause::kTryAgain};
  // A loader that was itself run as the program has no interpreter.
  if (!*is_dynamic && std::ranges::none_of(map, [&](const MapEntry& entry) {
        return is_loader(entry) && is_executable_of(tid, entry);
      })) {
    return Error{ENOEXEC, "the process is statically linked, so it cannot load the agent"};
  }
  if (std::ranges::any_of(map, is_loader)) return {};
  const bool is_musl = std::ranges::any_of(
      map, [](const MapEntry& entry) { return entry.path.find("musl") != std::string::npos; });
  return Error{ENOEXEC, std::string("the process uses ") + (is_musl ? "musl" : "another libc") +
                            ", and the agent needs glibc"};
}

}  // namespace

bool is_libc(const MapEntry& entry) { return is_glibc_library(entry, "libc"); }

bool is_part_of_libc(const MapEntry& entry) {
  return is_libc(entry) || is_glibc_library(entry, "libpthread") ||
         is_glibc_library(entry, "libdl");
}

bool is_loader(const MapEntry& entry) {
  const std::string_view name = base_name(entry.path);
  return name.starts_with("ld-linux") || name.starts_with("ld-2.");
}

bool is_agent(const MapEntry& entry) {
  return base_name(entry.path).find("utracefs-agent") != std::string_view::npos;
}

Result<Glibc> find_glibc(pid_t tid, const std::vector<MapEntry>& map, const RemoteMemory& memory) {
  UTRACEFS_TRY(check_program_kind(tid, map));
  const auto in = [&](auto is_wanted, std::string_view name) {
    return find_export(map, memory, is_wanted, name).value_or(Range<RemoteAddress>{});
  };
  Glibc glibc;
  glibc.errno_location = in(is_libc, "__errno_location").begin;
  if (glibc.errno_location.value == 0) {
    return Error{EAGAIN, "the program has not loaded glibc", Cause::kTryAgain};
  }
  // Each release that adds a function defines a symbol with its name.
  if (!find_export(map, memory, is_libc, fmt::format("GLIBC_2.{}", libc::kOldestRelease))) {
    return Error{ENOEXEC,
                 fmt::format("the process's glibc is older than 2.{}", libc::kOldestRelease)};
  }
  glibc.dlopen = in(is_libc, "dlopen").begin;
  glibc.dlerror = in(is_libc, "dlerror").begin;
  if (glibc.dlopen.value == 0) {
    // Before 2.34 dlopen is in libdl, which few programs have. libc has one for its own use.
    constexpr std::uint64_t kCalledAsDlopen = 0x80000000;
    glibc.dlopen = in(is_libc, "__libc_dlopen_mode").begin;
    glibc.dlopen_flags = kCalledAsDlopen;
  }
  if (glibc.dlopen.value == 0) return Error{ENOEXEC, "the process's libc has no dlopen"};

  // libpthread's where there is one, since libc has then no pthread_mutex_trylock.
  const auto is_thread_library = [&](const MapEntry& entry) {
    return is_glibc_library(entry, glibc.dlerror.value == 0 ? "libpthread" : "libc");
  };
  glibc.try_lock = in(is_thread_library, "pthread_mutex_trylock").begin;
  glibc.unlock = in(is_thread_library, "pthread_mutex_unlock").begin;
  const auto locks = LoaderLocks::find(in(is_loader, LoaderLocks::kHolder), memory);
  if (!locks)
    return Error{ENOTSUP, "the process's loader is of a kind that utracefs does not know"};
  glibc.locks = *locks;
  return glibc;
}

bool is_known_to_glibc(pid_t pid, pid_t tid, RemoteAddress thread_pointer,
                       const RemoteMemory& memory) {
  // A thread's descriptor starts with its own address, and holds its list of robust mutexes.
  const auto self = memory.load<RemoteAddress>(thread_pointer);
  if (!self || *self != thread_pointer) return false;
  constexpr std::uint64_t kLargestDescriptor = 4096;
  RemoteAddress list;
  std::size_t size = 0;
  return tid == pid || ::syscall(SYS_get_robust_list, tid, &list, &size) != 0 ||
         list - thread_pointer < kLargestDescriptor;
}

std::optional<RemoteAddress> find_in_agent(const std::vector<MapEntry>& map,
                                           const RemoteMemory& memory, std::string_view name) {
  const auto found = find_export(map, memory, is_agent, name);
  return found ? std::optional(found->begin) : std::nullopt;
}

bool has_shadow_memory(const std::vector<MapEntry>& map, const RemoteMemory& memory) {
  const auto is_file = [](const MapEntry& entry) { return entry.file.inode != 0; };
  return std::ranges::any_of(
      std::array{"__asan_init", "__tsan_init", "__msan_init"},
      [&](const char* name) { return find_export(map, memory, is_file, name).has_value(); });
}

}  // namespace utracefs::probes
