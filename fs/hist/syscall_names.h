#pragma once

#include <cstdint>
#include <string>

namespace utracefs::fs {

/// `sys_read` for 0, and so on, or `unknown_syscall`.
std::string syscall_name(std::uint64_t number);

}  // namespace utracefs::fs
