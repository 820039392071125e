#pragma once

#include <sys/syscall.h>

#include <cstdint>
#include <string_view>

#include "probes/abi/hook.h"

/// Where glibc, from 2.28 on, is hooked other than at a system call.
namespace utracefs::libc {

/// Before 2.34, threads are in a library of their own.
inline bool is_libc(std::string_view soname) {
  return soname == "libc.so.6" || soname == "libpthread.so.0";
}

inline bool is_loader(std::string_view soname) { return soname.starts_with("ld-linux"); }

/// The loader's other system calls map and protect only its own files, from which handlers never
/// load directly. With this one, a library's zeroed variables go too.
inline constexpr std::uint64_t kLoaderCallToHook = SYS_munmap;

struct HookedFunction {
  std::string_view name;
  agent::Hook hook;
};

/// Each is in libc or in the loader, depending on the release.
inline constexpr HookedFunction kHookedFunctions[] = {
    {"_dl_debug_state", agent::Hook::kLoaderState},
    {"_dl_catch_exception", agent::Hook::kLoaderCall},
};

/// The only function that makes whichever system call its caller asks for.
inline constexpr std::string_view kAnySystemCall = "syscall";

/// It is so short that a hook before its system call would leave no room for a probe at its entry.
/// It is hooked after the call, where the child passes first.
inline constexpr std::string_view kVfork = "vfork";

}  // namespace utracefs::libc
