#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "fs/control/arming.h"
#include "fs/define/definer.h"
#include "fs/tree/command_file.h"

namespace utracefs::fs {

/// Runs the commands of one write to `kprobe_events` or its kin, and logs their errors.
class Interpreter final : public CommandRunner {
 public:
  struct Setting {
    Registry& registry;
    ErrorLog& log;
    probes::Engine& engine;
    Definer& definer;
    Arming& arming;
    /// The only kind of event that the file defines and deletes, if it has one.
    std::optional<Event::Kind> kind = {};
    /// See Definition::owner. If set, only its own events can be deleted, and none is synthetic.
    const Owner* owner = nullptr;
  };

  Interpreter(const Setting& setting, pid_t writer) : setting_(setting), writer_(writer) {}

  Job<Result<void>> run(Request& request, std::string_view command) override;
  void on_refused(std::string_view command) override { setting_.log.name_hidden_bytes(command); }

 private:
  Job<Result<void>> remove(Request& request, const CommandLine& line);
  Job<Result<void>> define_and_arm(Request& request, CommandLine line, Event::Kind kind);
  Job<Result<void>> define(Request& request, const CommandLine& line, Model::Events& to_arm);
  Job<Result<void>> study_and_define(Request& request, ProbeRequest probe, Model::Events& to_arm);
  /// The refusal of a symbol that is not unique, with the spellings that tell its namesakes apart.
  Job<Error> offer_spellings(Request& request, ProbeRequest probe, Error error);
  Job<Result<void>> find_file(Request& request, const CommandLine& line);
  /// Which of the line's mistakes to report, given the first that shows without a target.
  Job<Error> first_mistake(Request& request, const CommandLine& line, Error error);

  Setting setting_;
  pid_t writer_;

  // The latest file that was found, since a batch names few.
  std::string path_;
  probes::FileId file_;
};

}  // namespace utracefs::fs
