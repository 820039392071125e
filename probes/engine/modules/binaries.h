#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "probes/async/latch.h"
#include "probes/base/loop.h"
#include "probes/base/memory_map.h"
#include "probes/code/code_map.h"
#include "probes/code/hooks.h"

namespace utracefs::probes {

class DebugSource;

/// A file that targets map, and its analysis, which they all share.
struct Binary {
  std::shared_ptr<const Image> image;
  std::string name;  ///< Its resolved base name.
  FileId file;
  FileId mapped_as;
  /// Tells this content from any other that the file has had or will have.
  std::uint64_t fingerprint = 0;
  std::vector<ImageAddress> ifunc_resolvers;  ///< In order.
  bool needs_hooks = false;
  std::shared_ptr<DebugSource> source;
  /// A probe has missed a symbol in it, so each process that loads it looks for a debug file again.
  std::atomic<bool> missed_symbol = false;

  /// These are for the strand alone. `code` is null until the analysis has finished.
  std::shared_ptr<const CodeMap> code;
  Hooks hooks;
  std::optional<Latch> analysed;
  /// How many clones and inlined copies the functions have that have been asked about.
  std::map<ImageAddress, std::size_t> copies;

  std::string_view library_name() const {
    return std::string_view(name).substr(0, name.find(".so"));
  }
};

/// Has the binary analysed on a worker thread, once. The latch is set when that is done.
Latch analyse(Loop& loop, const std::shared_ptr<Binary>& binary);
/// The same on this thread, for a caller of the library that has not prepared.
void analyse_now(Binary& binary);

/// Opens each file once. For any thread.
class Binaries {
 public:
  /// Opens the file that the process in `process_directory` has mapped, and not its namesake.
  Result<std::shared_ptr<Binary>> open(const std::string& process_directory,
                                       const MapEntry& mapping);
  /// Null if it has not been opened, or has been written to since.
  std::shared_ptr<Binary> find(const MapEntry& mapping);
  /// Of those that it keeps, each as a user would name the module.
  std::vector<std::string> names();

 private:
  /// Files that no target maps are kept, since programs are run again, but no more than this.
  static constexpr std::size_t kMaxUnused = 256;

  struct Entry {
    std::shared_ptr<Binary> binary;
    std::uint64_t last_use = 0;
  };

  std::shared_ptr<Binary> keep(const std::shared_ptr<Binary>& opened);

  std::mutex mutex_;
  std::map<FileId, Entry> entries_;  ///< Under `mutex_`, as is the count.
  std::uint64_t uses_ = 0;
};

}  // namespace utracefs::probes
