#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "probes/base/loop.h"
#include "probes/base/memory_map.h"
#include "probes/code/code_map.h"
#include "probes/code/hooks.h"

namespace utracefs::probes {

/// A file that targets map, and its analysis, which they all share.
struct Binary {
  std::shared_ptr<const Image> image;
  std::string name;  ///< Its resolved base name.
  FileId file;
  FileId mapped_as;
  /// Tells this content from any other that the file has had or will have.
  std::uint64_t fingerprint = 0;
  /// Null until Binaries::analyse has finished. Only the strand may look.
  std::shared_ptr<const CodeMap> code;
  bool needs_hooks = false;
  Hooks hooks;  ///< Set along with `code`.
};

/// Opens and analyses files on worker threads, each once.
class Binaries {
 public:
  /// Enough to open a mapped file, and not its namesake.
  struct Source {
    std::string process_directory;
    MapEntry mapping;
  };
  using Opened = Result<std::shared_ptr<Binary>>;

  explicit Binaries(Loop& loop) : loop_(loop) {}

  /// Null if it has not been opened, or has been written to since.
  std::shared_ptr<Binary> find(const MapEntry& mapping);
  Opened open_now(const Source& source);
  /// `done` gets a result for each source.
  void open(std::vector<Source> sources, std::function<void(std::vector<Opened>)> done);
  void analyse(const std::shared_ptr<Binary>& binary, Loop::Task done);

 private:
  /// Files that no target maps are kept, since programs are run again, but no more than this.
  static constexpr std::size_t kMaxUnused = 256;

  struct Entry {
    std::shared_ptr<Binary> binary;
    std::uint64_t last_use = 0;
  };

  Opened keep(Opened opened);

  Loop& loop_;
  std::map<FileId, Entry> entries_;
  std::uint64_t uses_ = 0;
  std::map<const Binary*, std::vector<Loop::Task>> analysing_;
  /// Work that ends after this object has must not come back to it.
  std::shared_ptr<Binaries*> self_ = std::make_shared<Binaries*>(this);
};

}  // namespace utracefs::probes
