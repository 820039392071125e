#pragma once

#include <array>
#include <string_view>

namespace utracefs::fs {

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
  bool stack_trace = false;
  bool escape_strings = false;  ///< Linux has no such option, so its file is in utracefs/.
};

struct OptionName {
  std::string_view name;
  bool Options::* value;
};

/// In the order in which Linux lists them.
inline constexpr std::array<OptionName, 15> kOptionNames = {{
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
    {"stacktrace", &Options::stack_trace},
}};

}  // namespace utracefs::fs
