#pragma once

#include <unistd.h>

#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "probes/abi/notes.h"
#include "probes/engine/process/shared_memory.h"

namespace utracefs::probes {

/// Counts the processes and libraries that are not traced, and names each program once for each
/// reason, so that a build does not flood the log.
///
/// Any target can write anything to the notes that it reads. Belongs to the strand.
class UntracedLog {
 public:
  /// Gets text from targets, which is not yet printable.
  using Notice = std::function<void(const std::string& message)>;

  static Result<UntracedLog> create(Notice notice);

  /// For Reply::kNotesFd.
  int fd() const { return region_.fd(); }
  std::atomic<std::uint32_t>& doorbell() const { return notes().doorbell; }
  /// Call collect() first for the latest.
  std::uint64_t count() const { return count_; }

  /// Takes what agents have noted. It is cheap when there is nothing.
  void collect();
  /// For what a process has said on the socket.
  void add(pid_t pid, const agent::Note& note);
  /// For a process that the engine has turned away.
  void add_refused(pid_t pid, const agent::Note& note, std::string_view reason);

 private:
  UntracedLog(SharedRegion region, Notice notice)
      : region_(std::move(region)), notice_(std::move(notice)) {}

  agent::Notes& notes() const { return *reinterpret_cast<agent::Notes*>(region_.bytes()); }
  void name(pid_t pid, const agent::Note& note, std::string_view outcome);

  SharedRegion region_;
  Notice notice_;
  std::uint32_t pid_ = getpid();
  std::int64_t count_ = 0;
  std::set<std::string> named_;
};

}  // namespace utracefs::probes
