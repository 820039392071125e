#pragma once

#include <span>
#include <type_traits>

#include "probes/base/address.h"
#include "probes/base/result.h"
#include "probes/base/unique_fd.h"

namespace utracefs::probes {

/// Another process's memory, through /proc/PID/mem. Some kernels let it write to code too.
///
/// It stays with the address space that it was opened on: after exit or exec, every access fails
/// with ESRCH. What it reads is untrusted.
class RemoteMemory {
 public:
  explicit RemoteMemory(UniqueFd mem) : mem_(std::move(mem)) {}
  static Result<RemoteMemory> open(pid_t pid);

  /// Fails with ESRCH if the address space has gone.
  Result<void> check_alive() const;

  Result<void> read(RemoteAddress from, std::span<std::uint8_t> into) const;
  Result<void> write(RemoteAddress to, std::span<const std::uint8_t> bytes) const;

  template <typename T>
    requires std::is_trivially_copyable_v<T>
  Result<T> load(RemoteAddress from) const {
    T value{};
    UTRACEFS_TRY(read(from, {reinterpret_cast<std::uint8_t*>(&value), sizeof value}));
    return value;
  }

  template <typename T>
    requires std::is_trivially_copyable_v<T>
  Result<void> store(RemoteAddress to, const T& value) const {
    return write(to, {reinterpret_cast<const std::uint8_t*>(&value), sizeof value});
  }

  /// The string at `from`, cut at `limit` bytes or where memory ends.
  std::string load_string(RemoteAddress from, std::size_t limit) const;

 private:
  UniqueFd mem_;
};

}  // namespace utracefs::probes
