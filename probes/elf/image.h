#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/address.h"
#include "probes/base/result.h"
#include "probes/base/unique_fd.h"

namespace utracefs::probes {

class ElfFile;

struct Symbol {
  enum class Kind : std::uint8_t { kFunction, kIfunc, kData };

  std::string_view name;  ///< Without its version.
  ImageAddress address;
  std::uint64_t size = 0;
  Kind kind = Kind::kFunction;
  bool global = false;
  bool old_version = false;  ///< It has a version, and that is not the default one.
  bool untyped = false;      ///< A bare label, whose kind is only a guess from its segment.
};

/// A PT_LOAD.
struct Segment {
  Range<ImageAddress> range;
  std::uint64_t file_offset = 0;
  std::uint64_t file_size = 0;
  bool executable = false;
  bool writable = false;
};

/// An executable or shared library: its layout, symbols and code.
///
/// The file is untrusted, and may be truncated while it is in use, so it is read and never mapped.
/// Every member may be called from any thread.
class Image {
 public:
  /// Where to look for a split debug file.
  struct Origin {
    std::string path;  ///< The file's name, as its process knows it.
    std::string root;  ///< That process's root directory, such as /proc/PID/root.
  };

  /// Reads the headers and the symbols, but not the code. A file without section headers works.
  static Result<std::shared_ptr<const Image>> open(UniqueFd file, const Origin& origin);
  ~Image();

  const ElfFile& file() const;
  int fd() const;
  const Origin& origin() const;
  std::string_view soname() const;
  std::span<const Segment> segments() const;
  std::optional<ImageAddress> address_of_offset(std::uint64_t file_offset) const;

  /// From .symtab, .dynsym and a matching debug file, without repeats, in address order.
  std::span<const Symbol> symbols() const;
  /// Whether the file has been stripped of .symtab, and no debug file has made up for it.
  bool lacks_symbols() const;
  /// Takes the symbols of a debug file that has turned up, if it lacks its own. Symbols that have
  /// been handed out stay valid.
  void adopt_symbols(const ElfFile& debug) const;
  /// By name, `name@VERSION` or demangled name. Fails with kUnknownSymbol, or with
  /// kAmbiguousSymbol and a list of the candidates if they are at different addresses.
  Result<const Symbol*> find(std::string_view name) const;
  /// The best-known name for what covers `address`, or null.
  const Symbol* symbol_at(ImageAddress address) const;
  /// A word that the loader fills with the choice of the IFUNC resolver at `resolver`.
  std::optional<ImageAddress> ifunc_slot(ImageAddress resolver) const;

  /// The file's bytes from `address` to the end of the code in its segment; empty outside code.
  /// The first call reads the segment.
  std::span<const std::uint8_t> code(ImageAddress address) const;

 private:
  struct State;
  explicit Image(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace utracefs::probes
