#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "fs/hist/hist_key.h"

/// The columns of a line of `hist`, each as its modifier asks.
namespace utracefs::fs {

inline constexpr std::string_view kFrameIndent = "         ";

/// What `.percent` and `.graph` measure against.
struct ColumnScale {
  void include(std::uint64_t sum) {
    total += sum;
    largest = std::max(largest, sum);
  }

  std::uint64_t total = 0;
  std::uint64_t largest = 0;
};

/// `{ name: value, ... }`. `comm` is for `.execname`.
void print_key(std::span<const Expression> parts, HistTable::Key key, std::string_view comm,
               SymbolPrinter& symbols, std::string& out);
/// ` name: sum`.
void print_sum(const Expression& value, std::uint64_t sum, ColumnScale scale, std::string& out);
/// `text` and then spaces, up to `width` bytes.
void print_padded(std::string_view text, std::size_t width, std::string& out);

}  // namespace utracefs::fs
