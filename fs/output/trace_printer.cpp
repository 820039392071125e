#include "fs/output/trace_printer.h"

#include <fmt/core.h>

#include "fs/text/escape.h"
#include "fs/text/text_writer.h"

namespace utracefs::fs {

TracePrinter::TracePrinter(Instance& instance, TraceBuffer& buffer, CpuChoice cpus,
                           GraphHistory& history)
    : instance_(instance),
      buffer_(buffer),
      records_(buffer, cpus),
      options_(instance.options()),
      registry_(instance.registry()),
      symbols_(instance.symbols()),
      prefixes_(instance.cpus.size()) {
  symbols_.options = {options_.sym_offset, options_.sym_addr, options_.print_parent};
  symbols_.aliases = &instance.function_aliases();
  symbols_.escapes = options_.escape_strings;
  symbols_.demangles = options_.demangle;
  if (instance.tracer() == TracerKind::kGraph) graph_.emplace(instance, symbols_, history);
}

void TracePrinter::print_header(std::string& out) const {
  if (!options_.context_info) return;
  if (graph_) return graph_->print_header(out);
  std::uint64_t entries = 0;
  std::uint64_t overwritten = 0;
  for (const CpuBuffer& cpu : buffer_.select({})) {
    entries += cpu.counters().entries;
    overwritten += cpu.counters().overwritten;
  }
  out += fmt::format("# entries-in-buffer/entries-written: {}/{}   #P:{}\n#\n", entries,
                     entries + overwritten, prefixes_.size());

  const bool has_tgid = options_.record_tgid;
  if (options_.irq_info) {
    for (const char* legend :
         {" _-----=> irqs-off/BH-disabled", "/ _----=> need-resched", "| / _---=> hardirq/softirq",
          "|| / _--=> preempt-depth", "||| / _-=> migrate-disable", "|||| /     delay"}) {
      const int indent = (has_tgid ? 40 : 30) + (legend[0] == '|' ? 0 : 1);
      out += fmt::format("#{:{}}{}\n", "", indent, legend);
    }
  }
  out += fmt::format("#           TASK-PID     {}CPU#  {}TIMESTAMP  FUNCTION\n",
                     has_tgid ? "  TGID    " : "", options_.irq_info ? "|||||  " : "   ");
  out += fmt::format("#              | |         {}|   {}|         |\n",
                     has_tgid ? "  |       " : "", options_.irq_info ? "|||||     " : "      ");
}

void TracePrinter::print_next(std::string& out) {
  const auto& [entry, cpu] = records_.front();
  if (const std::uint64_t lost = buffer_[cpu].take_lost(); lost != 0) {
    out += fmt::format("CPU:{} [LOST {} EVENTS]\n", cpu, lost);
  }
  const Record record = {entry.bytes, entry.time, cpu};
  if (graph_ && GraphPrinter::takes(record)) return graph_->print_next(records_, out);
  if (options_.message_only && record.event_id() == static_cast<std::uint16_t>(Builtin::kPrint)) {
    print_marker_text(record, out);
  } else {
    if (options_.context_info) print_context(record, out);
    // Removing an event empties the buffers that may have its records.
    registry_.find(record.event_id())->print(record, symbols_, out);
  }
  records_.pop();
}

void TracePrinter::print_context(const Record& record, std::string& out) {
  Prefix& prefix = prefixes_[record.cpu];
  if (prefix.text.empty() || prefix.tid != record.tid()) {
    prefix = {record.tid(), make_prefix(record)};
  }
  TextWriter writer(out);
  writer.put(prefix.text);
  if (instance_.clock_in_nanoseconds()) {
    writer.seconds(record.time);
  } else {
    writer.decimal(record.time, 12);
  }
  writer.put(": ");
}

std::string TracePrinter::make_prefix(const Record& record) const {
  const TaskTable& tasks = instance_.tasks();
  std::string text = fmt::format("{:>16}-{:<7} ", tasks.name(record.tid()), record.tid());
  if (options_.escape_strings) text = escaped_name(text);
  if (options_.record_tgid) {
    const TaskTable::Entry* task = tasks.find(record.tid());
    text += task == nullptr ? "(-------) " : fmt::format("({:7}) ", task->pid);
  }
  return text + fmt::format("[{:03}] {} ", record.cpu, options_.irq_info ? "....." : "");
}

}  // namespace utracefs::fs
