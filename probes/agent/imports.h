#pragma once

#include <link.h>

#include <cstddef>

/// What the agent takes from the C library. Each may be missing, and then has the address null.
/// The names are our own, since libc's headers declare them as strong.
#define UTRACEFS_IMPORT [[gnu::weak, gnu::visibility("default")]] extern

namespace utracefs::agent::imported {

using VisitModule = int (*)(dl_phdr_info*, std::size_t, void*);

UTRACEFS_IMPORT const char* glibc_version() asm("gnu_get_libc_version");
UTRACEFS_IMPORT const r_debug loader_debug asm("_r_debug");
UTRACEFS_IMPORT char** environment asm("__environ");
UTRACEFS_IMPORT unsigned long auxiliary_value(unsigned long type) asm("getauxval");
/// The callback runs under the lock that guards the loader's lists.
UTRACEFS_IMPORT int visit_modules(VisitModule visit, void* data) asm("dl_iterate_phdr");
/// What pthread_atfork calls. With no module named, the handlers stay for good.
UTRACEFS_IMPORT int register_atfork(void (*prepare)(), void (*parent)(), void (*child)(),
                                    void* module) asm("__register_atfork");
UTRACEFS_IMPORT void start_address_sanitizer() asm("__asan_init");

}  // namespace utracefs::agent::imported
