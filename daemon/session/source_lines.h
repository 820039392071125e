#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "daemon/session/tracefs.h"

namespace utracefs::cli {

/// Adds ` at FILE:LINE` to functions and frames, for --lines. What has no line stays as it is.
class SourceLines {
 public:
  static constexpr std::size_t kInCallPipe = 6;
  static constexpr std::size_t kInProfileFunctions = 0;
  static constexpr std::size_t kInProfilePaths = 2;

  /// Until then it adds nothing. `files` must outlive it.
  void start(Tracefs& files) { files_ = &files; }

  /// To each NAME in rows that have the columns MODULE SYMBOL NAME, from `first` on.
  std::string with_functions(std::string_view text, std::size_t first);
  /// To each frame, `symbol+0x4/0x20 [module]`, in lines of trace_pipe or of a histogram.
  std::string with_frames(std::string_view text);

 private:
  const std::string& suffix_for(const std::string& module, const std::string& symbol,
                                std::uint64_t offset);

  Tracefs* files_ = nullptr;
  std::map<std::string, std::string> suffixes_;  ///< By question.
  /// Whether the next frame is a return address, which may belong to the line after its call.
  bool follows_call_ = false;
};

}  // namespace utracefs::cli
