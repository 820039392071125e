#pragma once

#include <string>
#include <vector>

#include "fs/hist/histogram.h"
#include "fs/text/symbol_printer.h"

namespace utracefs::fs {

/// A copy of a histogram at one moment, so that sorting and printing hold up neither the drain nor
/// the strand.
class HistReport {
 public:
  /// Under the DrainLock.
  explicit HistReport(const Histogram& histogram);

  /// Appends its part of `hist`. On any thread.
  void print(SymbolPrinter& symbols, std::string& out) const;

 private:
  std::vector<HistTable::Entry> sorted_entries() const;
  void print_tracked(HistTable::Entry entry, SymbolPrinter& symbols, std::string& out) const;
  void print_snapshot(SymbolPrinter& symbols, std::string& out) const;

  HistPlan plan_;
  std::string trigger_;
  HistTable table_;
  Histogram::Snapshot snapshot_;
};

/// The content of `hist`. On any thread.
std::string hist_text(const std::vector<HistReport>& reports, SymbolPrinter printer);

}  // namespace utracefs::fs
