#include "fs/files/catalog.h"

namespace utracefs::fs {
namespace {

// Tools search this for the grammar of the features that they want, so that is spelled as in Linux.
constexpr std::string_view kReadmeStart = R"readme(utracefs: tracefs for user processes

To trace a function of a process that `utracefs run` or `utracefs attach` has brought here:
  echo 'p:alloc libc:malloc size=$arg1:u64' >> kprobe_events
  echo 1 > events/kprobes/alloc/enable
  cat trace_pipe
When a write fails, error_log says why.

Reading records
  trace, trace_pipe     the buffer as text; the pipe consumes it and waits for more
  tracing_on            0 stops recording, and leaves the probes in place
  trace_marker          adds a line of your own
  snapshot              1 swaps the buffer with a spare one, which this file shows
  buffer_size_kb        the buffer's size for each CPU
  trace_clock, trace_options, options/, tracing_cpumask, per_cpu/
  instances/            mkdir makes a further buffer, with its own enables and filters

Choosing events
  events/enable, events/<group>/enable, events/<group>/<event>/enable, set_event
  set_event_pid, set_event_notrace_pid

Create/append/remove/show events in kprobe_events, uprobe_events and dynamic_events
           Format: p[:[<group>/][<event>]] <place> [<args>]
                   r[maxactive][:[<group>/][<event>]] <place> [<args>]
                   f[:[<group>/][<event>]] <func-name>[%return] [<args>]
                   t[:[<group>/][<event>]] <module>:<provider>:<marker> [<args>]
                   -:[<group>/][<event>]
            place: [<module>:]<symbol>[+<offset>]|<memaddr>
place (kretprobe): [<module>:]<symbol>[+<offset>]%return|<memaddr>
   place (uprobe): <path>:<offset>[%return][(ref_ctr_offset)]
   place (source): [<module>:]"<function>"|<file>:<function>|<file>:<line>
           module: a file's name, or its path
           symbol: a name, or a pattern with * ? [
             args: <name>=fetcharg[:type]
         fetcharg: %<register>, @<address>, @<symbol>[+|-<offset>], @+<file-offset>,
                   $stack<index>, $stack, $retval, $comm, $arg<N>,
                   +|-[u]<offset>(<fetcharg>), \imm-value, \"imm-string"
                   <variable>[-><member>|.<member>|[<index>]]..., $arg*, %xmm<N>
                   kernel return probes support: $retval, $arg<N>, $comm, $duration
             type: s8/16/32/64, u8/16/32/64, x8/16/32/64, char, string, symbol,
                   b<bit-width>@<bit-offset>/<container-size>, ustring,
                   symstr, f32/64, <type>\[<array-size>\]

In utracefs/
  targets, kallsyms, list, stats   the processes, their symbols, the probed sites, and counters
  source                           signatures, source files, lines, variables and markers
  local_events                     events that last as long as this file is open
  static_events                    events that kprobe_events neither lists nor clears
  sync                             a write waits until disabled probes are out of the code
  async, allow_pause, trust_seccomp, follow_children, wait_when_full, escape_strings, demangle
)readme";

}  // namespace

void add_readme(Layout& layout) {
  layout.root.add_report("README", [text = std::string(kReadmeStart) + layout.readme](Request&) {
    return finished_read(text);
  });
}

}  // namespace utracefs::fs
