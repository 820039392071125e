#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <unordered_map>

#include "fs/function/function.h"
#include "fs/model/instance.h"

namespace utracefs::fs {

/// Prints the records of `function_graph` as the rows of `utracefs/call_pipe`, for programs.
class CallPrinter {
 public:
  /// Gives the traced function at an address, or null.
  using FindFunction = std::function<const Function*(std::uint64_t address)>;

  explicit CallPrinter(FindFunction find) : find_(std::move(find)) {}

  /// Consumes records until `out` has `size` bytes or there are no more. Those of other kinds
  /// print nothing. Under the DrainLock.
  void print(Instance& instance, std::size_t size, std::string& out);

 private:
  const std::string& columns_of(std::uint64_t function);

  FindFunction find_;
  std::unordered_map<std::uint64_t, std::string> columns_;
};

}  // namespace utracefs::fs
