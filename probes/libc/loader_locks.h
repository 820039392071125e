#pragma once

#include <cstddef>
#include <optional>

#include "probes/base/remote_memory.h"

namespace utracefs::probes {

/// The locks of another process's loader: those of dlopen, of the list of modules and, since glibc
/// 2.35, of thread-local storage.
///
/// They have no symbols and move between releases, but are the only recursive mutexes that lie side
/// by side in the loader's state.
class LoaderLocks {
 public:
  /// The loader's symbol for that state.
  static constexpr const char* kHolder = "_rtld_global";

  static std::optional<LoaderLocks> find(Range<RemoteAddress> holder, const RemoteMemory& memory);

  /// The one that dlopen takes first, and holds while constructors run.
  RemoteAddress of_dlopen() const { return first_; }
  bool are_free(const RemoteMemory& memory) const { return are_free_from(0, memory); }
  /// All but that one.
  bool others_are_free(const RemoteMemory& memory) const { return are_free_from(1, memory); }

 private:
  bool are_free_from(std::size_t first, const RemoteMemory& memory) const;

  RemoteAddress first_;
  std::size_t count_ = 0;
};

}  // namespace utracefs::probes
