#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "daemon/format/results.h"
#include "daemon/session/question.h"
#include "daemon/session/tracefs.h"
#include "daemon/words.h"

/// What `graph`, `profile` and `list` share.
namespace utracefs::cli {

/// Adds the patterns to set_ftrace_filter, or to a file like it. One that can match nothing is a
/// mistake; one for a module that is not loaded waits for it.
Result<void> choose_functions(Tracefs& files, const std::string& file, const Words& patterns);

/// Sets the filter and the overhead budget. Without `overhead`, only a running process gets one.
Result<void> prepare_function_tracing(Tracefs& files, const Subject& subject, const Words& patterns,
                                      std::optional<double> overhead);

/// Ends the recording and the cost of the graph tracer, and leaves its records to be read.
Result<void> stop_function_graph(Tracefs& files);

/// Gives the hint about debug symbols for each module that `listing`, a text of
/// utracefs/functions, calls stripped.
void report_stripped(std::string_view listing);

/// Reads which functions were dropped or skipped, and tells the user how many.
Result<UntracedFunctions> take_untraced(const Tracefs& files);

}  // namespace utracefs::cli
