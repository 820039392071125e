#pragma once

#include <cstdint>
#include <cstring>
#include <span>

#include "probes/base/address.h"

namespace utracefs::probes {

/// Reads DWARF's encodings from untrusted bytes. Past their end it yields zeros and has failed.
class ByteReader {
 public:
  ByteReader() = default;
  /// `address` is where the first byte is loaded.
  ByteReader(std::span<const std::uint8_t> bytes, ImageAddress address)
      : bytes_(bytes), address_(address) {}

  bool failed() const { return failed_; }
  bool at_end() const { return bytes_.empty(); }
  ImageAddress address() const { return address_; }

  template <typename T>
  T fixed() {
    T value{};
    const auto bytes = take(sizeof value).bytes_;
    if (!bytes.empty()) std::memcpy(&value, bytes.data(), sizeof value);
    return value;
  }
  std::uint8_t byte() { return fixed<std::uint8_t>(); }
  std::uint64_t uleb();
  std::int64_t sleb();
  /// A value in a DW_EH_PE encoding. Null stays null, and an indirect one is not followed.
  std::uint64_t encoded(std::uint8_t encoding);

  /// Splits off the next `size` bytes.
  ByteReader take(std::uint64_t size) {
    if (size > bytes_.size()) {
      fail();
      return *this;
    }
    const ByteReader part(bytes_.first(size), address_);
    bytes_ = bytes_.subspan(size);
    address_ = address_ + size;
    return part;
  }

 private:
  void fail() {
    failed_ = true;
    bytes_ = {};
  }
  struct Leb {
    std::uint64_t value = 0;
    std::uint64_t sign_extension = 0;  ///< The bits above it, if it is taken as signed.
  };
  Leb leb();

  std::span<const std::uint8_t> bytes_;
  ImageAddress address_;
  bool failed_ = false;
};

}  // namespace utracefs::probes
