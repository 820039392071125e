#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "daemon/parse/probe_text.h"
#include "daemon/session/tracefs.h"
#include "daemon/words.h"

namespace utracefs::cli {

/// The event for one probe of `utracefs trace`. Its errors point into the text that was typed.
class DefinedProbe {
 public:
  static constexpr const char* kGroup = "trace";

  DefinedProbe(ProbeText text, std::string event)
      : text_(std::move(text)), event_(std::move(event)) {}

  const std::string& event() const { return event_; }
  /// The name of one of the event's files.
  std::string file(const char* name) const;

  Result<void> define(Tracefs& files) const;
  /// Sets its filter, so that it is ready to be enabled.
  Result<void> set_filter(Tracefs& files) const;
  Result<void> add_histogram(Tracefs& files, const std::string& keys, bool with_stack) const;
  /// Says so if it waits for a module or misses copies of its function, given the text of
  /// utracefs/list.
  void report_gaps(const Tracefs& files, std::string_view sites) const;

 private:
  Result<void> write_definition(Tracefs& files, const ProbeText& text) const;
  Result<void> define_copies(Tracefs& files, const Error& if_unknown) const;
  Result<void> define_each_match(Tracefs& files) const;
  Error filter_mistake(const Tracefs& files, const Error& error) const;
  Words field_names(const Tracefs& files) const;

  ProbeText text_;
  std::string event_;
};

}  // namespace utracefs::cli
