#pragma once

#include <memory>

#include "fs/control/arming.h"
#include "fs/control/drain_access.h"
#include "fs/control/function_tracing.h"
#include "fs/define/interpreter.h"
#include "fs/files/layout.h"
#include "fs/files/page_readers.h"
#include "fs/hist/hist_catalog.h"

namespace utracefs::fs {

// The files of the tree, by subject. Each function is in the source file of its name, and what it
// is given must outlive the layout's nodes.

/// `kprobe_events` and its kin.
void add_definition_files(Layout& layout, const Interpreter::Setting& setting, DrainLock& lock,
                          DrainAccess& drain);
/// The profiles and `utracefs/list`.
void add_profile_files(Layout& layout, Registry& registry, probes::Engine& engine, Definer& definer,
                       DrainAccess& drain);
void add_synthetic_files(Layout& layout, Registry& registry, ErrorLog& log, Arming& arming);
/// `enable` at each level, `set_event`, and the files that describe an event.
void add_event_files(Layout& layout, Registry& registry, Arming& arming, DrainAccess& drain);
void add_filter_files(Layout& layout, DrainAccess& drain);
/// `trigger` and `hist`.
void add_trigger_files(Layout& layout, HistCatalog& catalog, Arming& arming, DrainAccess& drain,
                       Workers& printers);
/// `trace` and `snapshot`.
void add_trace_files(Layout& layout, DrainAccess& drain);
/// `trace_pipe`, `trace_pipe_raw` and `utracefs/call_pipe`.
void add_pipe_files(Layout& layout, Instance& top, const TapSet& taps, DrainAccess& drain,
                    PageReaders& readers);
void add_marker_files(Layout& layout, DrainAccess& drain);
/// The sizes, layout and counts of the buffers.
void add_buffer_files(Layout& layout, DrainAccess& drain);
/// `tracing_on`, the clock, the options and `error_log`.
void add_control_files(Layout& layout, Instance& top, Arming& arming, FunctionTracing& tracing,
                       DrainAccess& drain, const PageReaders& readers);
/// The pid lists, and the names of threads.
void add_task_files(Layout& layout, Instance& top, FunctionTracing& tracing, DrainAccess& drain);
/// The engine's state, symbols and settings.
void add_engine_files(Layout& layout, const Registry& registry, probes::Engine& engine,
                      Arming& arming, DrainAccess& drain, Workers& printers);

struct FunctionServices {
  FunctionTracing& tracing;
  Arming& arming;
  DrainAccess& drain;
  Workers& printers;
};

/// `current_tracer`, the graph's limits and `enabled_functions`.
void add_tracer_files(Layout& layout, const FunctionServices& services);
/// `set_ftrace_filter` and the other lists of functions.
void add_function_filter_files(Layout& layout, Instance& top, const FunctionServices& services);
/// The function profiler, the overhead budget, and their tables.
void add_call_profile_files(Layout& layout, ErrorLog& log, const FunctionServices& services);
/// `utracefs/functions`.
void add_function_list_file(Layout& layout, probes::Engine& engine, ErrorLog& log,
                            Workers& printers);

/// Call it last, since the others add to its text.
void add_readme(Layout& layout);

}  // namespace utracefs::fs
