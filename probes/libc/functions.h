#pragma once

#include <array>

/// Which of glibc's functions can hold a lock that dlopen needs, by their exported names.
namespace utracefs::libc {

/// The ways into an allocator, glibc's or one that replaces it.
inline constexpr std::array kAllocatorFunctions{
    "malloc",   "free",           "calloc",        "realloc", "reallocarray",
    "memalign", "posix_memalign", "aligned_alloc", "valloc",  "pvalloc"};

/// These call the program's code while they hold such a lock. Other callbacks may call dlopen.
inline constexpr std::array kCallBackWhileLocked{
    "dl_iterate_phdr", "fork", "pthread_create", "dlopen", "dlmopen", "dlclose", "dlsym", "dlvsym"};

/// A program that has called one of these holds no such lock until it returns.
inline constexpr std::array kLockFreeFunctions{
    // clang-format off
    "raise", "kill", "pthread_kill", "sigqueue", "sigprocmask", "pthread_sigmask", "sigsuspend",
    "sigwait", "sigtimedwait", "pause", "sleep", "usleep", "nanosleep", "clock_nanosleep", "select",
    "pselect", "poll", "ppoll", "epoll_wait", "epoll_pwait", "accept", "accept4", "connect", "recv",
    "recvfrom", "recvmsg", "send", "sendto", "sendmsg", "readv", "writev", "wait4", "waitpid",
    "waitid", "sem_wait", "pthread_cond_wait", "pthread_cond_timedwait", "pthread_cond_clockwait",
    "syscall",
    // clang-format on
};

/// No such lock is held in these, even if libc is the caller, as it is for stdio.
inline constexpr std::array kLockFreeForAnyCaller{"read", "write"};

}  // namespace utracefs::libc
