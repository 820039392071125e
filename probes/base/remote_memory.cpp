#include "probes/base/remote_memory.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>

namespace utracefs::probes {
namespace {

Result<void> check_transfer(ssize_t count, std::size_t wanted, RemoteAddress address) {
  if (count == static_cast<ssize_t>(wanted)) return {};
  if (count == 0) return Error{ESRCH, "the process has exited or run another program"};
  const int code = count < 0 ? errno : EIO;
  return os_error(fmt::format("cannot reach the process's memory at {:#x}", address.value), code);
}

}  // namespace

Result<RemoteMemory> RemoteMemory::open(pid_t pid) {
  const std::string path = fmt::format("/proc/{}/mem", pid);
  UniqueFd mem(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!mem) return os_error(path);
  return RemoteMemory(std::move(mem));
}

Result<void> RemoteMemory::check_alive() const {
  const Result<char> byte = load<char>({});
  return !byte && byte.error().code == ESRCH ? byte.error() : Result<void>();
}

Result<void> RemoteMemory::read(RemoteAddress from, std::span<std::uint8_t> into) const {
  const auto offset = static_cast<off_t>(from.value);
  return check_transfer(::pread(mem_.get(), into.data(), into.size(), offset), into.size(), from);
}

Result<void> RemoteMemory::write(RemoteAddress to, std::span<const std::uint8_t> bytes) const {
  const auto offset = static_cast<off_t>(to.value);
  return check_transfer(::pwrite(mem_.get(), bytes.data(), bytes.size(), offset), bytes.size(), to);
}

std::string RemoteMemory::load_string(RemoteAddress from, std::size_t limit) const {
  constexpr std::size_t kUsualLimit = 256;
  std::string text;
  for (const std::size_t size : {std::min(limit, kUsualLimit), limit}) {
    text.assign(size, '\0');
    if (::pread(mem_.get(), text.data(), size, static_cast<off_t>(from.value)) <= 0) return {};
    text.resize(std::min(size, text.find('\0')));
    if (text.size() < size) break;
  }
  return text;
}

}  // namespace utracefs::probes
