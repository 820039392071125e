#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "fs/define/definer.h"

namespace utracefs::fs {

/// Runs the commands of one write to `kprobe_events` or its kin, one at a time, and logs their
/// errors. Keep it alive until the last is done.
class Interpreter {
 public:
  struct Setting {
    Definer& definer;
    /// The only kind of event that the file defines and deletes, if it has one.
    std::optional<Event::Kind> kind;
    /// Takes the commands that start with `s`, in a file for all kinds.
    std::function<Result<void>(std::string_view)> define_synthetic = {};
    /// See Definition::owner. If set, only its own events can be deleted.
    const Owner* owner = nullptr;
  };

  Interpreter(Setting setting, pid_t writer) : setting_(std::move(setting)), writer_(writer) {}

  void run(std::string_view command, Done done);

 private:
  Tracer& tracer() const { return setting_.definer.tracer(); }
  ProbeRequest request() const { return {line_, command_, file_, setting_.owner}; }

  void remove(Done done);
  void find_file_and_define(const Done& done);
  void define(const Done& done);
  void explain(const Error& error, const Done& done);
  void finish(const Result<void>& result, const Done& done);

  Setting setting_;
  pid_t writer_;

  // The command that is running.
  CommandLine line_{""};
  ProbeCommand command_;

  // The latest file that was found, since a batch names few.
  std::string path_;
  probes::FileId file_;
};

}  // namespace utracefs::fs
