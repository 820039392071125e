#pragma once

#include <sys/types.h>

#include <compare>
#include <cstdint>

namespace utracefs::probes {

/// An address in one kind of address space. Those of different kinds do not mix.
template <typename Space>
struct Address {
  std::uint64_t value = 0;

  friend auto operator<=>(Address, Address) = default;
  friend Address operator+(Address a, std::uint64_t bytes) { return {a.value + bytes}; }
  friend Address operator-(Address a, std::uint64_t bytes) { return {a.value - bytes}; }
  friend std::uint64_t operator-(Address a, Address b) { return a.value - b.value; }
};

/// An address in a target.
using RemoteAddress = Address<struct RemoteSpace>;
/// A virtual address as an ELF file states it. Adding the module's load bias makes it remote.
using ImageAddress = Address<struct ImageSpace>;
/// An address in the one space that holds the modules of all targets; see SymbolMap.
using GlobalAddress = Address<struct GlobalSpace>;

/// The addresses from `begin` up to, but without, `end`.
template <typename A>
struct Range {
  A begin;
  A end;

  std::uint64_t size() const { return end - begin; }
  bool contains(A address) const { return begin <= address && address < end; }
  bool overlaps(Range other) const { return begin < other.end && other.begin < end; }
  friend bool operator==(Range, Range) = default;
};

/// A file, as fstat names it.
struct FileId {
  dev_t device = 0;
  ino_t inode = 0;

  friend auto operator<=>(FileId, FileId) = default;
};

}  // namespace utracefs::probes
