#pragma once

#include <cstdint>
#include <string>
#include <unordered_set>
#include <vector>

#include "daemon/format/results.h"

/// Each function gives one line of ASCII. Bytes that are not UTF-8 become U+FFFD.
namespace utracefs::cli {

std::string json_line(const std::vector<ListedFunction>& functions);
std::string json_line(const Profile& profile);
std::string json_line(const TraceRecord& record);
std::string json_line(const HistogramTable& table);
std::string json_line(const Call& call);
std::string json_line(const UntracedFunctions& untraced);

/// Writes a timeline in the Trace Event format, piece by piece, so that it need not fit in memory.
class TraceEvents final : public CallListener {
 public:
  /// Viewers cannot load many more.
  static constexpr std::uint64_t kMaxEvents = 1'000'000;

  void add(const TraceRecord& record);
  void enter(const Call& call) override;
  void leave(const Call& call) override;
  /// Ends the document.
  void close();

  /// The text since the last call.
  std::string take_text();
  bool is_full() const { return events_ >= kMaxEvents; }

 private:
  void append(const std::string& event);
  void name_thread(pid_t pid, pid_t tid, const std::string& comm);

  std::string text_ = R"({"displayTimeUnit":"ns","traceEvents":[)";
  const char* separator_ = "\n";
  std::unordered_set<pid_t> named_threads_;
  std::uint64_t events_ = 0;
  std::uint64_t last_start_ = 0;  ///< Of the last call that found room.
};

}  // namespace utracefs::cli
