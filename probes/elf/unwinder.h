#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "probes/arch/registers.h"
#include "probes/elf/image.h"

namespace utracefs::probes {

/// Walks copies of stacks by the call frame information of their modules, and caches what it
/// learns of each address. The copy is untrusted. For one thread at a time.
class Unwinder {
 public:
  struct Module {
    std::shared_ptr<const Image> image;
    std::uint64_t bias = 0;
  };
  /// The module that holds an address, or null.
  using FindModule = std::function<const Module*(RemoteAddress)>;

  struct Frame {
    RemoteAddress ip;
    RemoteAddress sp;
  };
  struct CallStack {
    std::vector<Frame> frames;  ///< Innermost first.
    bool is_whole = false;      ///< The last frame says that it has no caller.
  };

  static constexpr std::size_t kMaxFrames = 64;

  Unwinder();
  ~Unwinder();

  /// Appends the instruction pointer and then each return address to `frames`. `stack` is the
  /// memory from the stack pointer up. The walk ends where the copy or the information does.
  void unwind(const UnwindRegisters& registers, std::span<const std::uint8_t> stack,
              const FindModule& find_module, std::vector<RemoteAddress>& frames);
  /// The same walk, without the limit of kMaxFrames.
  CallStack unwind_all(const UnwindRegisters& registers, std::span<const std::uint8_t> stack,
                       const FindModule& find_module);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace utracefs::probes
