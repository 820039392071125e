#pragma once

#include <memory>

#include "probes/elf/image.h"

namespace utracefs::probes {

struct CodeFacts;

/// What is known of a file's code as a whole: where instructions start, where control can enter
/// other than from the instruction before, and which padding is dead. Immutable once built.
class CodeMap {
 public:
  /// Decodes the whole file, so it belongs on a worker thread.
  static std::shared_ptr<const CodeMap> analyse(std::shared_ptr<const Image> image);
  ~CodeMap();

  const Image& image() const;
  const CodeFacts& facts() const;
  /// Whether a symbol or the call frame information says that a function starts there.
  bool is_function_entry(ImageAddress address) const;
  /// Whether a return probe is safe there. Fails with kNotFunctionEntry or kUnsafeSite.
  Result<void> check_return_probe(ImageAddress address) const;

 private:
  struct State;
  explicit CodeMap(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace utracefs::probes
