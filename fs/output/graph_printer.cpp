#include "fs/output/graph_printer.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "fs/model/call_records.h"

namespace utracefs::fs {
namespace {

/// Deeper calls are not indented further, or a deep recursion would print gigabytes of spaces.
constexpr std::int32_t kMaxIndentedDepth = 512;

char overhead_mark(std::uint64_t duration) {
  constexpr std::array<std::pair<std::uint64_t, char>, 6> kMarks = {{{1'000'000'000, '$'},
                                                                     {100'000'000, '@'},
                                                                     {10'000'000, '*'},
                                                                     {1'000'000, '#'},
                                                                     {100'000, '!'},
                                                                     {10'000, '+'}}};
  for (const auto& [least, mark] : kMarks) {
    if (duration > least) return mark;
  }
  return ' ';
}

/// Whether `next` is the exit of the very call that `record` entered.
bool is_exit_of(const Record& record, const Record& next) {
  if (!is_call_record<GraphExit>(next) || next.tid() != record.tid()) return false;
  const auto entry = load_call_record<GraphEntry>(record);
  const auto exit = load_call_record<GraphExit>(next);
  // Tracing may have been off between the two. Under the usual clocks, the times tell.
  const bool is_of_later_call = exit.return_time == next.time && exit.call_time > record.time;
  return exit.function == entry.function && exit.depth == entry.depth && !is_of_later_call;
}

}  // namespace

std::string graph_duration(std::uint64_t nanoseconds) {
  std::string text = std::to_string(nanoseconds / 1000);
  if (text.size() < 7) {
    text += fmt::format(".{:03}", nanoseconds % 1000);
    text.resize(std::min<std::size_t>(text.size(), 8));
  }
  text += " us ";
  text.resize(std::max<std::size_t>(text.size(), 12), ' ');
  return text;
}

GraphPrinter::GraphPrinter(const Instance& instance, SymbolPrinter& symbols, GraphHistory& history)
    : instance_(instance), options_(instance.options()), symbols_(symbols), history_(history) {
  history_.cpus.resize(instance.cpus.size());
}

void GraphPrinter::print_header(std::string& out) const {
  struct Column {
    bool is_shown;
    const char* title;
    const char* rule;
  };
  std::string titles = "#";
  std::string rules = "#";
  for (const Column& column : std::initializer_list<Column>{
           {options_.graph_absolute_time, "     TIME       ", "      |         "},
           {options_.graph_cpu, " CPU", " |  "},
           {options_.graph_task, "  TASK/PID       ", "   |    |        "},
           {options_.graph_duration, "  DURATION   ", "   |   |      "},
           {true, "               FUNCTION CALLS\n", "               |   |   |   |\n"}}) {
    if (!column.is_shown) continue;
    titles += column.title;
    rules += column.rule;
  }
  out += titles + rules;
}

bool GraphPrinter::takes(const Record& record) {
  return record.event_id() != static_cast<std::uint16_t>(Builtin::kKernelStack);
}

void GraphPrinter::print_next(RecordMerger& records, std::string& out) {
  const Record record = {records.front().entry.bytes, records.front().entry.time,
                         records.front().cpu};
  print_context(record, out);
  if (is_call_record<GraphEntry>(record)) return print_entry(record, records, out);
  if (is_call_record<GraphExit>(record)) {
    print_exit(record, out);
  } else {
    print_comment(record, out);
  }
  records.pop();
}

void GraphPrinter::print_entry(const Record& record, RecordMerger& records, std::string& out) {
  std::array<std::uint8_t, kCallRecordSize<GraphEntry>> bytes{};
  std::copy_n(record.bytes.begin(), bytes.size(), bytes.begin());
  const Record kept = {bytes, record.time, record.cpu};
  std::optional<std::uint64_t> duration;
  records.pop_with([&](const CpuBuffer::Entry& entry) {
    const Record next = {entry.bytes, entry.time, kept.cpu};
    if (is_exit_of(kept, next)) duration = load_call_record<GraphExit>(next).duration();
    return duration.has_value();
  });

  const auto entry = load_call_record<GraphEntry>(kept);
  GraphHistory::Cpu& cpu = history_.cpus[kept.cpu];
  cpu.depth = duration ? entry.depth - 1 : entry.depth;
  if (std::cmp_greater_equal(entry.depth, cpu.opened.size())) cpu.opened.resize(entry.depth + 1);
  cpu.opened[entry.depth] = duration ? 0 : entry.function;
  print_margin(duration, entry.depth, out);
  symbols_.name(entry.function, out);
  out += duration ? "();\n" : "() {\n";
}

void GraphPrinter::print_exit(const Record& record, std::string& out) {
  const auto exit = load_call_record<GraphExit>(record);
  GraphHistory::Cpu& cpu = history_.cpus[record.cpu];
  cpu.depth = exit.depth - 1;
  const bool was_opened = std::cmp_less(exit.depth, cpu.opened.size()) &&
                          std::exchange(cpu.opened[exit.depth], 0) == exit.function;
  print_margin(exit.duration(), exit.depth, out);
  out += '}';
  if (!was_opened || options_.graph_tail) {
    out += " /* ";
    symbols_.name(exit.function, out);
    out += " */";
  }
  out += '\n';
  if (options_.graph_overrun) out += fmt::format(" (Overruns: {})\n", exit.overrun);
}

void GraphPrinter::print_comment(const Record& record, std::string& out) {
  const std::int32_t depth = history_.cpus[record.cpu].depth;
  print_margin(std::nullopt, depth > 0 ? depth + 1 : 0, out);
  out += "/* ";
  if (record.event_id() == static_cast<std::uint16_t>(Builtin::kPrint)) {
    print_marker_text(record, out);
  } else {
    instance_.registry().find(record.event_id())->print(record, symbols_, out);
  }
  if (out.ends_with('\n')) out.pop_back();
  out += " */\n";
}

void GraphPrinter::print_context(const Record& record, std::string& out) {
  const std::optional<pid_t> previous = std::exchange(history_.cpus[record.cpu].tid, record.tid());
  if (previous && *previous != record.tid()) {
    out += fmt::format(" {0:-<42}\n{1}{2} => {3}\n {0:-<42}\n\n", "", cpu_column(record.cpu),
                       task_column(*previous), task_column(record.tid()));
  }
  if (!options_.context_info) return;
  if (options_.graph_absolute_time) {
    out += fmt::format("{:5}.{:06} |  ", record.time / 1'000'000'000,
                       record.time % 1'000'000'000 / 1000);
  }
  if (options_.graph_cpu) out += cpu_column(record.cpu);
  if (options_.graph_task) out += task_column(record.tid()) + " | ";
}

void GraphPrinter::print_margin(std::optional<std::uint64_t> duration, std::int32_t depth,
                                std::string& out) const {
  if (options_.context_info && options_.graph_duration) {
    if (duration) {
      out += {options_.graph_overhead ? overhead_mark(*duration) : ' ', ' '};
      out += graph_duration(*duration);
    } else {
      out.append(14, ' ');
    }
    out += "|  ";
  }
  out.append(2 * static_cast<std::size_t>(std::min(depth, kMaxIndentedDepth)), ' ');
}

std::string GraphPrinter::cpu_column(std::uint32_t cpu) const {
  const std::string number = std::to_string(cpu);
  const std::size_t width = std::to_string(history_.cpus.size() - 1).size();
  return std::string(width + 1 - number.size(), ' ') + number + ") ";
}

std::string GraphPrinter::task_column(pid_t tid) const {
  constexpr std::size_t kWidth = 14;
  std::string text =
      fmt::format("{}-{}", std::string_view(instance_.tasks().name(tid)).substr(0, 7), tid);
  if (text.size() < kWidth) {
    text.insert(0, (kWidth - text.size()) / 2, ' ');
    text.resize(kWidth, ' ');
  }
  return text;
}

}  // namespace utracefs::fs
