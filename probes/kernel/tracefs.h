#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "probes/base/result.h"
#include "probes/base/unique_fd.h"

struct tracefs_instance;

namespace utracefs::probes::kernel {

struct EventName {
  std::string group;
  std::string name;

  std::string path() const { return group + '/' + name; }
};

/// A directory of the kernel's tracefs: the top one, or an instance.
class Directory {
 public:
  explicit Directory(tracefs_instance* instance) : instance_(instance) {}

  Result<UniqueFd> open(const std::string& file, int flags) const;
  Result<std::string> read(const std::string& file) const;
  /// One write, which never truncates.
  Result<void> write(const std::string& file, std::string_view text) const;
  /// Removes an instance, none of whose files may be open. That disables its events.
  bool remove() const;

 private:
  struct Free {
    void operator()(tracefs_instance* instance) const;
  };

  std::unique_ptr<tracefs_instance, Free> instance_;
};

/// This daemon's share of the kernel's tracefs: a group of events, and instances.
///
/// Their names hold the daemon's pid and start time, so anyone can tell whether their owner lives.
/// It changes nothing else. Every member may block, and may be called from any thread.
class Tracefs {
 public:
  /// Says what is missing if the kernel cannot be traced. Clears what dead daemons have left.
  static Result<std::unique_ptr<Tracefs>> open();
  /// Removes all that is ours.
  ~Tracefs();

  const Directory& top() const { return top_; }
  const std::string& group() const { return owner_; }
  /// No other daemon's event has this name, in any group.
  static std::string event_name(std::uint64_t serial);

  /// Its clock is CLOCK_MONOTONIC, and it ignores this process.
  Result<Directory> make_instance(std::uint32_t serial) const;

  /// Adds a probe to an event. A refusal has the kernel's errno and words, and as its column the
  /// number of the argument at fault.
  Result<void> define(const std::string& command) const;
  Result<void> undefine(const EventName& event) const;
  /// The events that are part of the kernel, as opposed to someone's probes.
  Result<std::vector<EventName>> static_events() const;
  /// By an event's name, the hits that its kprobe has missed.
  std::unordered_map<std::string, std::uint64_t> misses() const;

 private:
  Tracefs(Directory top, std::string path, std::string owner);

  std::vector<EventName> dynamic_events() const;
  template <typename Predicate>
  void clear(Predicate is_to_go) const;

  Directory top_;
  std::string path_;
  std::string owner_;
};

/// The refusal of `command` as `log` has it, if it is there.
Error logged_refusal(std::string_view log, std::string_view command, int code);

}  // namespace utracefs::probes::kernel
