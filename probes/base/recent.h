#pragma once

#include <array>
#include <cstdint>
#include <type_traits>

namespace utracefs {

/// Remembers some of the latest values by their keys. It costs nothing to make or to clear, so a
/// loop can have one as a local.
template <typename Value>
class Recent {
 public:
  /// Null if it has been forgotten.
  const Value* find(std::uint64_t key) const {
    const Entry& entry = entries_[key % kSize];
    return (filled_ >> key % kSize & 1) != 0 && entry.key == key ? &entry.value : nullptr;
  }
  const Value& add(std::uint64_t key, Value value) {
    filled_ |= std::uint64_t{1} << key % kSize;
    return (entries_[key % kSize] = {key, value}).value;
  }
  void clear() { filled_ = 0; }

 private:
  static_assert(std::is_trivial_v<Value>);
  static constexpr std::uint64_t kSize = 64;

  struct Entry {
    std::uint64_t key;
    Value value;
  };

  std::uint64_t filled_ = 0;
  std::array<Entry, kSize> entries_;
};

}  // namespace utracefs
