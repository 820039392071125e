#include "fs/hist/hist_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <compare>

#include "fs/hist/hist_columns.h"
#include "fs/text/symbol_printer.h"

namespace utracefs::fs {
namespace {

struct ReportRow {
  HistTable::Entry entry;
  KeyParts key;
};

std::weak_ordering compare_part(const Expression& part, const FieldValue& a, const FieldValue& b) {
  if (part.type == Expression::Type::kStack) return std::weak_ordering::equivalent;
  if (part.type == Expression::Type::kString) return a.bytes <=> b.bytes;
  if (!part.field.is_signed) return a.number <=> b.number;
  return static_cast<std::int64_t>(a.number) <=> static_cast<std::int64_t>(b.number);
}

}  // namespace

HistReport::HistReport(const Histogram& histogram)
    : plan_(histogram.plan()),
      trigger_(histogram.text()),
      table_(histogram.table()),
      snapshot_(histogram.snapshot()) {}

std::vector<HistTable::Entry> HistReport::sorted_entries() const {
  std::vector<ReportRow> rows;
  rows.reserve(table_.entries().size());
  for (const HistTable::Entry entry : table_.entries()) {
    rows.push_back({entry, decode_key(plan_.keys, table_.key(entry))});
  }
  std::ranges::sort(rows, [&](const ReportRow& a, const ReportRow& b) {
    for (const auto& [is_key, index, descending] : plan_.sort) {
      const std::weak_ordering order =
          is_key ? compare_part(plan_.keys[index], a.key.at(index), b.key.at(index))
                 : table_.number(a.entry, index) <=> table_.number(b.entry, index);
      if (std::is_neq(order)) return descending ? std::is_gt(order) : std::is_lt(order);
    }
    return a.entry < b.entry;
  });
  std::vector<HistTable::Entry> entries(rows.size());
  std::ranges::transform(rows, entries.begin(), &ReportRow::entry);
  return entries;
}

void HistReport::print(SymbolPrinter& symbols, std::string& out) const {
  out += "# event histogram\n#\n# trigger info: " + trigger_ + "#\n\n";
  std::vector<ColumnScale> scales(plan_.values.size());
  for (const HistTable::Entry entry : table_.entries()) {
    for (std::size_t i = 0; i < scales.size(); ++i) scales[i].include(table_.number(entry, i));
  }
  for (const HistTable::Entry entry : sorted_entries()) {
    const auto comm = plan_.comm_slot ? table_.text(entry, *plan_.comm_slot).view() : "";
    print_key(plan_.keys, table_.key(entry), comm, symbols, out);
    for (std::size_t i = plan_.hides_hitcount ? 1 : 0; i < scales.size(); ++i) {
      // Linux sums an expression, and sorts by it, but does not show it.
      if (!plan_.values[i].operands.empty()) continue;
      if (i != 0) out += ' ';
      print_sum(plan_.values[i], table_.number(entry, i), scales[i], out);
    }
    print_tracked(entry, symbols, out);
    out += '\n';
  }
  print_snapshot(symbols, out);
  out += fmt::format("\nTotals:\n    Hits: {}\n    Entries: {}\n    Dropped: {}\n",
                     table_.totals.hits, table_.entries().size(), table_.totals.dropped);
  if (table_.totals.lost != 0) out += fmt::format("    Lost: {}\n", table_.totals.lost);
}

void HistReport::print_tracked(HistTable::Entry entry, SymbolPrinter& symbols,
                               std::string& out) const {
  for (const HistAction& action : plan_.actions) {
    const ActionCommand::Handler handler = action.command.handler;
    if (handler == ActionCommand::Handler::kOnMatch ||
        action.command.kind == ActionCommand::Kind::kSnapshot) {
      continue;
    }
    out +=
        fmt::format("\n\t{}: {:10}", handler == ActionCommand::Handler::kOnMax ? "max" : "changed",
                    table_.number(entry, action.slot));
    for (const HistVariable& field : plan_.saved) {
      out += "  " + field.name + ": ";
      if (field.expression.type == Expression::Type::kNumber) {
        out += fmt::format("{:10}", table_.number(entry, field.slot));
      } else if (field.expression.type == Expression::Type::kStack) {
        print_frames(table_.text(entry, field.slot).view(), kFrameIndent, symbols,
                     out.append("\n"));
      } else {
        print_padded(table_.text(entry, field.slot).view(), 32, out);
      }
    }
  }
}

void HistReport::print_snapshot(SymbolPrinter& symbols, std::string& out) const {
  if (!snapshot_.action) return;
  const ActionCommand& action = plan_.actions[*snapshot_.action].command;
  out += fmt::format(
      "\nSnapshot taken (see tracing/snapshot).  Details:\n"
      "\ttriggering value {{ {}({}) }}: {:10}\ttriggered by event with key: ",
      action.handler == ActionCommand::Handler::kOnMax ? "onmax" : "onchange", action.subject,
      snapshot_.value);
  print_key(plan_.keys, snapshot_.key, snapshot_.comm, symbols, out);
  out += '\n';
}

std::string hist_text(const std::vector<HistReport>& reports, SymbolPrinter printer) {
  std::string text;
  for (const HistReport& report : reports) {
    if (!text.empty()) text += "\n\n";
    report.print(printer, text);
  }
  return text;
}

}  // namespace utracefs::fs
