#pragma once

#include <memory>

#include "fs/files/layout.h"

/// The files of the tree, by subject. Each function is in the source file of its name.
namespace utracefs::fs {

/// `kprobe_events` and its kin, the profiles, and what `utracefs/` says of definitions.
void add_definition_files(Layout& layout, Tracer& tracer);
/// `enable` at each level, `set_event`, and the files that describe an event.
void add_event_files(Layout& layout);
/// `trace` and `snapshot`.
void add_trace_files(Layout& layout);
/// `trace_pipe` and `trace_pipe_raw`.
void add_pipe_files(Layout& layout);
void add_marker_files(Layout& layout);
/// The sizes, layout and counts of the buffers.
void add_buffer_files(Layout& layout);
/// `tracing_on`, the clock, the options and `error_log`.
void add_control_files(Layout& layout);
/// The pid lists, and the names of threads.
void add_task_files(Layout& layout);
/// The engine's state and settings.
void add_engine_files(Layout& layout);
void add_readme(Layout& layout);

/// The top directory. `layout` must outlive it.
std::unique_ptr<Directory> make_root_directory(const Layout& layout, Tracer& tracer);

}  // namespace utracefs::fs
