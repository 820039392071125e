#include "probes/ptrace/runtime.h"

#include <elf.h>
#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "probes/base/task.h"
#include "probes/base/text.h"
#include "probes/ptrace/loaded_module.h"

namespace utracefs::probes {
namespace {

/// Searches from the top, where the first of several copies of a library lies.
template <typename Predicate>
std::optional<RemoteAddress> find_export(const std::vector<MapEntry>& map,
                                         const RemoteMemory& memory, Predicate is_wanted,
                                         std::string_view name) {
  for (auto entry = map.rbegin(); entry != map.rend(); ++entry) {
    if (!entry->executable || !is_wanted(*entry)) continue;
    const std::optional<LoadedModule> module = LoadedModule::of(*entry, map, memory);
    if (const auto address = module ? module->find(name) : std::nullopt) return address;
  }
  return std::nullopt;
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

}  // namespace

bool is_libc(const MapEntry& entry) {
  const std::string_view name = base_name(entry.path);
  return name.starts_with("libc.so.6") || name.starts_with("libc-2.");
}

bool is_loader(const MapEntry& entry) {
  const std::string_view name = base_name(entry.path);
  return name.starts_with("ld-linux") || name.starts_with("ld-2.");
}

bool is_agent(const MapEntry& entry) {
  return base_name(entry.path).find("utracefs-agent") != std::string_view::npos;
}

Result<Glibc> find_glibc(pid_t tid, const std::vector<MapEntry>& map, const RemoteMemory& memory) {
  const Error starting{EAGAIN, "the program has not loaded glibc", Cause::kTryAgain};
  if (is_32_bit_program(tid)) {
    return Error{ENOEXEC, "the process is a 32-bit program; only x86-64 programs can be traced"};
  }
  const std::optional<bool> is_dynamic = has_interpreter(tid);
  if (!is_dynamic) return starting;
  // A loader that was itself run as the program has no interpreter.
  if (!*is_dynamic && std::ranges::none_of(map, [&](const MapEntry& entry) {
        return is_loader(entry) && is_executable_of(tid, entry);
      })) {
    return Error{ENOEXEC, "the process is statically linked, so it cannot load the agent"};
  }
  if (std::ranges::none_of(map, is_loader)) {
    const bool is_musl = std::ranges::any_of(
        map, [](const MapEntry& entry) { return entry.path.find("musl") != std::string::npos; });
    return Error{ENOEXEC, std::string("the process uses ") + (is_musl ? "musl" : "another libc") +
                              ", and the agent needs glibc"};
  }
  const auto errno_location = find_export(map, memory, is_libc, "__errno_location");
  if (!errno_location) return starting;
  const auto dlopen = find_export(map, memory, is_libc, "dlopen");
  const auto dlerror = find_export(map, memory, is_libc, "dlerror");
  if (!dlopen || !dlerror) {
    return Error{ENOEXEC, "the process's glibc is older than 2.34, and so lacks dlopen"};
  }
  return Glibc{*dlopen, *dlerror, *errno_location};
}

std::optional<RemoteAddress> find_agent(const std::vector<MapEntry>& map,
                                        const RemoteMemory& memory) {
  return find_export(map, memory, is_agent, "utracefs_agent_attach");
}

}  // namespace utracefs::probes
