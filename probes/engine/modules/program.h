#pragma once

#include <limits>

#include "probes/engine/modules/binaries.h"

namespace utracefs::probes {

/// An address in one of a Program's modules.
struct ProgramAddress {
  static constexpr std::uint32_t kNoModule = std::numeric_limits<std::uint32_t>::max();

  std::uint32_t module = kNoModule;  ///< A position in Program::modules.
  ImageAddress address;

  friend bool operator==(ProgramAddress, ProgramAddress) = default;
};

/// The implementation that a process uses for an IFUNC. One in the vDSO has no module.
struct IfuncChoice {
  ImageAddress resolver;
  ProgramAddress choice;

  friend bool operator==(IfuncChoice, IfuncChoice) = default;
};

/// A binary, as a process has loaded it.
struct Module {
  std::shared_ptr<Binary> binary;
  std::string alias;  ///< The base name that it was run or loaded by.
  bool executable = false;
  bool relocated = true;
  std::vector<IfuncChoice> ifuncs;  ///< By resolver. Empty until it is relocated.

  const Image& image() const { return *binary->image; }
  /// An executable's file name, or a library's without `.so*`.
  std::string_view name() const;
  /// Whether `text` is one of its names, with or without `.so*`.
  bool is_called(std::string_view text) const;
  /// `module:symbol+0xoffset`.
  std::string describe(ImageAddress address) const;

  friend bool operator==(const Module&, const Module&) = default;
};

/// A target's modules, without their addresses. This alone decides where its probes go, so targets
/// with equal programs share that work.
struct Program {
  std::vector<Module> modules;  ///< The executable first, and then in the order of loading.

  /// `error`, with the name of the address before its message.
  Error explain(Error error, ProgramAddress at) const;

  friend bool operator==(const Program&, const Program&) = default;
};

}  // namespace utracefs::probes
