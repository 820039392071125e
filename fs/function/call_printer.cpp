#include "fs/function/call_printer.h"

#include <fmt/core.h>

#include "fs/buffer/record_merger.h"
#include "fs/model/call_records.h"
#include "fs/text/text_writer.h"
#include "probes/base/text.h"

namespace utracefs::fs {

const std::string& CallPrinter::columns_of(std::uint64_t function) {
  std::string& columns = columns_[function];
  if (columns.empty()) {
    const Function* const known = find_(function);
    columns = known != nullptr ? known->columns() : fmt::format("\t{0:#x}\t{0:#x}", function);
  }
  return columns;
}

void CallPrinter::print(Instance& instance, std::size_t size, std::string& out) {
  TextWriter writer(out);
  struct {
    pid_t tid = -1;
    std::string ids;
    std::string name;
  } task;
  const auto put_row = [&](std::string_view kind, std::uint64_t time, pid_t tid, std::int32_t depth,
                           std::uint64_t duration, std::string_view function) {
    if (task.tid != tid) {
      const TaskTable::Entry* const known = instance.tasks().find(tid);
      task = {tid, fmt::format("\t{}\t{}\t", known != nullptr ? known->pid : tid, tid),
              fmt::format("\t{}\n", known != nullptr ? printable(known->name) : "")};
    }
    writer.put(kind);
    writer.decimal(time);
    writer.put(task.ids);
    writer.decimal(static_cast<std::uint64_t>(depth));
    writer.put('\t');
    writer.decimal(duration);
    writer.put('\t');
    writer.put(function);
    writer.put(task.name);
  };

  for (RecordMerger records(instance.buffer(), kAllCpus); !records.empty() && out.size() < size;
       records.pop()) {
    const auto& [stored, cpu] = records.front();
    const Record record = {stored.bytes, stored.time, cpu};
    if (const std::uint64_t lost = instance.buffer()[cpu].take_lost(); lost != 0) {
      put_row("lost\t", record.time, 0, 0, lost, "\t\t");
    }
    if (is_call_record<GraphEntry>(record)) {
      const auto entry = load_call_record<GraphEntry>(record);
      put_row("entry\t", record.time, record.tid(), entry.depth, 0, columns_of(entry.function));
    } else if (is_call_record<GraphExit>(record)) {
      const auto exit = load_call_record<GraphExit>(record);
      put_row("exit\t", exit.return_time, record.tid(), exit.depth, exit.duration(),
              columns_of(exit.function));
    } else if (const auto lost = lost_in(record)) {
      put_row("lost\t", record.time, record.tid(), 0, *lost, "\t\t");
    }
  }
}

}  // namespace utracefs::fs
