#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>

#include "daemon/format/results.h"

namespace utracefs::cli {

/// Prints calls as nested braces, in the manner of Linux's function_graph.
class GraphPrinter final : public CallListener {
 public:
  /// Appends to `out`, which must outlive it.
  explicit GraphPrinter(std::string& out) : out_(out) {}

  void enter(const Call& call) override;
  void leave(const Call& call) override;
  void lose(std::uint64_t records) override;

  /// Shows the entries that were held back since before the last pause, so that a long call is
  /// seen while it lasts.
  void pause() override;

 private:
  /// An entry is held back, since a call that makes no other takes one line.
  struct Held {
    Call call;
    bool has_waited = false;
  };

  void open_held(pid_t tid);
  void print(const Call& call, std::string_view before, std::string_view after);
  const std::string& shown_name(const FunctionName& function);

  std::string& out_;
  bool has_header_ = false;
  std::unordered_map<pid_t, Held> held_;
  std::unordered_map<const FunctionName*, std::string> names_;
};

}  // namespace utracefs::cli
