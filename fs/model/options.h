#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace utracefs::fs {

/// What `current_tracer` can be.
enum class TracerKind : std::uint8_t { kNop, kFunction, kGraph };

inline constexpr std::array<std::string_view, 3> kTracerNames = {"nop", "function",
                                                                 "function_graph"};
inline std::string_view tracer_name(TracerKind kind) {
  return kTracerNames.at(static_cast<std::size_t>(kind));
}

/// The switches of `trace_options` and `options/`.
struct Options {
  bool print_parent = true;
  bool sym_offset = false;
  bool sym_addr = false;
  bool annotate = true;
  bool user_stack_trace = false;
  bool message_only = false;
  bool context_info = true;
  bool record_tgid = false;
  bool overwrite = true;
  bool disable_on_free = false;
  bool irq_info = true;
  bool markers = true;
  bool event_fork = false;
  bool pause_on_trace = false;
  bool function_fork = false;
  bool stack_trace = false;
  bool escape_strings = false;  ///< Linux has no such option, so its file is in utracefs/.
  bool demangle = false;        ///< Likewise.

  bool function_stack_trace = false;
  bool graph_overrun = false;
  bool graph_cpu = true;
  bool graph_overhead = true;
  bool graph_task = false;
  bool graph_duration = true;
  bool graph_absolute_time = false;
  bool graph_irqs = true;
  bool graph_tail = false;
  bool sleep_time = true;
  bool graph_time = true;
};

struct OptionName {
  std::string_view name;
  bool Options::* value;
  /// If it has one, `trace_options` has the option only while that tracer is set.
  std::optional<TracerKind> tracer = std::nullopt;
};

/// In the order in which Linux lists them.
inline constexpr std::array<OptionName, 27> kOptionNames = {{
    {"print-parent", &Options::print_parent},
    {"sym-offset", &Options::sym_offset},
    {"sym-addr", &Options::sym_addr},
    {"annotate", &Options::annotate},
    {"userstacktrace", &Options::user_stack_trace},
    {"printk-msg-only", &Options::message_only},
    {"context-info", &Options::context_info},
    {"record-tgid", &Options::record_tgid},
    {"overwrite", &Options::overwrite},
    {"disable_on_free", &Options::disable_on_free},
    {"irq-info", &Options::irq_info},
    {"markers", &Options::markers},
    {"event-fork", &Options::event_fork},
    {"pause-on-trace", &Options::pause_on_trace},
    {"function-fork", &Options::function_fork},
    {"stacktrace", &Options::stack_trace},
    {"func_stack_trace", &Options::function_stack_trace, TracerKind::kFunction},
    {"funcgraph-overrun", &Options::graph_overrun, TracerKind::kGraph},
    {"funcgraph-cpu", &Options::graph_cpu, TracerKind::kGraph},
    {"funcgraph-overhead", &Options::graph_overhead, TracerKind::kGraph},
    {"funcgraph-proc", &Options::graph_task, TracerKind::kGraph},
    {"funcgraph-duration", &Options::graph_duration, TracerKind::kGraph},
    {"funcgraph-abstime", &Options::graph_absolute_time, TracerKind::kGraph},
    {"funcgraph-irqs", &Options::graph_irqs, TracerKind::kGraph},
    {"funcgraph-tail", &Options::graph_tail, TracerKind::kGraph},
    {"sleep-time", &Options::sleep_time, TracerKind::kGraph},
    {"graph-time", &Options::graph_time, TracerKind::kGraph},
}};

}  // namespace utracefs::fs
