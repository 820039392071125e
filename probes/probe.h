#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "probes/arch/registers.h"
#include "probes/base/address.h"
#include "probes/base/result.h"
#include "probes/value_type.h"

namespace utracefs::probes {

/// Names a registered probe. Never reused.
enum class ProbeId : std::uint64_t {};

/// `[MOD:]SYM[+OFF]`, resolved in each target.
///
/// Without a module, the target's executable is searched and then its libraries, and the symbol
/// must exist in some target now. With one, the probe waits for the module to be loaded.
struct SymbolLocation {
  /// All but the first are in the terms of the source, and take no offset.
  enum class Kind : std::uint8_t {
    kSymbol,
    kFunction,  ///< `symbol` with its clones and inlined copies; `scope` is its file, or empty.
    kLine,      ///< `line` of the file `scope`.
    kMarker,    ///< The USDT marker `symbol` of the provider `scope`.
  };

  std::string module;
  std::string symbol;  ///< A symbol's name, `name@VERSION`, or a demangled C++ name.
  std::uint64_t offset = 0;
  Kind kind = Kind::kSymbol;
  std::uint32_t line = 0;
  std::string scope = {};
  /// If set, the module is this file, and `module` only what to call it.
  std::optional<FileId> file = {};
};

/// An address in the SymbolMap, or else in a target. It stands for that place in that file.
struct AddressLocation {
  std::uint64_t address = 0;
};

/// An offset in a file, in every target that maps it. It is checked when it is enabled.
struct FileLocation {
  FileId file;
  std::uint64_t offset = 0;
  /// If not 0, the file offset of a 16-bit counter to raise while the probe is enabled.
  std::uint64_t counter_offset = 0;
};

using Location = std::variant<SymbolLocation, AddressLocation, FileLocation>;

/// One value to record: take `source`, follow `loads`, then `store` it.
struct FetchArg {
  enum class Source : std::uint8_t {
    kRegister,     ///< `reg`, at the hit.
    kArgument,     ///< Integer argument `number`, from 1; a return probe saves it at the entry.
    kReturnValue,  ///< Return probes only.
    kImmediate,    ///< `number`.
    kSymbol,       ///< The address of symbol `text`, plus `number`.
    kFileOffset,   ///< The address at which offset `number` of the probed file is loaded.
    kComm,         ///< The thread's name. Always stored as a string.
    kText,         ///< `text`. Always stored as a string.
    kCaller,       ///< At a function's entry: its return address, which is never a stub's.
    kDuration,     ///< Return probes only: the call's nanoseconds, stored whole, in 8 bytes.
    kVector,       ///< The low 8 bytes of vector register `number`.
    kExpression,   ///< `text`, such as `req->size`, or a marker's `$arg1`.
    kParameters,   ///< Gives way to a kExpression for each parameter. Its type is open.
    kFaults,       ///< A bit for each of the first 64 arguments that met a bad address. Comes last.
    kCpuTime,      ///< The nanoseconds that the thread has run, or 0. It takes a system call.
  };
  /// Where the type of a kExpression comes from. That of a kReturnValue may be open too.
  enum class Typing : std::uint8_t {
    kGiven,
    kGivenFloat,
    kOpen,   ///< It is to be taken from the first binary that has the location.
    kTaken,  ///< It has been, and is `type`.
  };
  enum class Store : std::uint8_t {
    kValue,        ///< The low `size` bytes of the value.
    kMemory,       ///< `count` items of `size` bytes at value + `offset`; zeros on a fault.
    kString,       ///< The string at value + `offset`.
    kStringArray,  ///< The strings behind the `count` pointers at value + `offset`.
  };

  Source source = Source::kImmediate;
  Register reg = Register::kAx;
  std::uint64_t number = 0;
  std::string text;
  /// Each replaces the value with the 8 bytes at value + that offset.
  std::vector<std::int64_t> loads;

  Store store = Store::kValue;
  std::int64_t offset = 0;
  std::uint8_t size = 8;  ///< 1, 2, 4 or 8. A string takes 4, whatever this says.
  std::uint8_t count = 1;
  /// If not 0, each item is cut down to that many bits, starting at `bit_offset`.
  std::uint8_t bit_width = 0;
  std::uint8_t bit_offset = 0;

  Typing typing = Typing::kGiven;
  /// The caller's own number for it, which those that kParameters gives way to keep.
  std::uint8_t origin = 0;
  ValueType type = {};
  std::string name = {};  ///< Of a parameter that has come from kParameters.

  /// Sets how it is stored to suit `taken`.
  void take_type(ValueType taken);

  friend bool operator==(const FetchArg&, const FetchArg&) = default;
};

class Study;

struct ProbeSpec {
  Location location;
  bool on_return = false;
  /// How many calls a return probe follows at once in each target. With 0 there is no limit,
  /// unless it has entry arguments: then it is kDefaultMaxActive.
  std::uint32_t max_active = 0;
  std::vector<FetchArg> args;
  /// Handed back with each hit.
  void* cookie = nullptr;
  /// What Engine::study has found. It serves one probe.
  std::shared_ptr<Study> study = {};
  /// For a probe that is registered with open types: gets the arguments when a binary has settled
  /// those, before any hit. It may widen or reorder them, or refuse. It must not call the Engine.
  std::function<Result<void>(std::vector<FetchArg>&)> on_typed = {};
  /// If not 0, what its hits count as while the targets add them up; see CallSums.
  std::uint32_t sum_tag = 0;
};

bool has_open_types(std::span<const FetchArg> args);
/// Whether it is in the terms of the source; see Engine::study.
bool needs_study(const ProbeSpec& spec);

inline constexpr std::uint32_t kDefaultMaxActive = 256;
inline constexpr std::uint32_t kMaxActiveLimit = 4096;
inline constexpr std::size_t kMaxProbes = 131072;
inline constexpr std::size_t kMaxArgs = 128;
inline constexpr std::size_t kMaxLoads = 16;
/// The most bytes of a hit's data before its strings, and with them. Strings are cut to fit.
inline constexpr std::size_t kMaxFixedBytes = 3072;
inline constexpr std::size_t kMaxDataBytes = 4000;

}  // namespace utracefs::probes
