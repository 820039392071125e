#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "fs/model/format.h"
#include "probes/symbol_map.h"

/// An event with a field of each kind, for the tests and fuzzers of filters and triggers.
namespace utracefs::fs::sample {

inline const EventFormat& format() {
  static const EventFormat kFormat{
      {
          {"u64", "size", 8, 8},
          {"s64", "delta", 16, 8, true},
          {"s32", "id", 24, 4, true},
          {"u16", "port", 28, 2},
          {"s8", "tiny", 30, 1, true},
          {"char[5]", "tag", 31, 5, true, Field::Kind::kFixedString},
          {"__data_loc char[]", "name", 36, 4, true, Field::Kind::kDynamicString},
          {"u8[3]", "odd", 40, 3, false, Field::Kind::kArray},
      },
      "\"\""};
  return kFormat;
}

/// Owns the bytes of one record.
class Item {
 public:
  /// Every number field gets the low bytes of `number`, and `tag` the start of `name`.
  Item(std::uint64_t number, const std::string& name) : bytes_(kFixedSize) {
    for (const Field& field : format().fields) {
      if (field.kind != Field::Kind::kNumber) continue;
      std::memcpy(&bytes_[field.offset], &number, field.size);
    }
    name.copy(reinterpret_cast<char*>(&bytes_[format().find("tag")->offset]), 5);
    const auto location = static_cast<std::uint32_t>(((name.size() + 1) << 16) | kFixedSize);
    std::memcpy(&bytes_[format().find("name")->offset], &location, sizeof location);
    bytes_.insert(bytes_.end(), name.c_str(), name.c_str() + name.size() + 1);
  }

  Record record(std::uint64_t time = 0) const { return {bytes_, time, 1, "worker", stack_}; }

 private:
  static constexpr std::size_t kFixedSize = 44;

  std::vector<std::uint8_t> bytes_;
  std::vector<std::uint64_t> stack_ = {0x1010, 0x2020};
};

/// One function, `main`, from 0x1000 up to 0x1100.
class Symbols final : public probes::SymbolMap {
 public:
  std::optional<probes::SymbolInfo> find(probes::GlobalAddress address) const override {
    if (address - kMain.address >= kMain.size) return std::nullopt;
    return kMain;
  }
  std::optional<probes::GlobalAddress> address_of(std::string_view name) const override {
    if (name != kMain.name) return std::nullopt;
    return kMain.address;
  }
  void for_each(const std::function<void(const probes::SymbolInfo&)>& visit) const override {
    visit(kMain);
  }

 private:
  static constexpr probes::SymbolInfo kMain{{0x1000}, 0x100, 'T', "main", ""};
};

}  // namespace utracefs::fs::sample
