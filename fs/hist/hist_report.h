#pragma once

#include <string>

#include "fs/hist/histogram.h"

namespace utracefs::fs {

class SymbolPrinter;

/// A copy of a histogram at one moment, so that sorting and printing do not hold up the drain.
class HistReport {
 public:
  /// Under the Tracer's lock.
  explicit HistReport(const Histogram& histogram);

  /// Appends its part of `hist`. On the strand, while the histogram exists.
  void print(SymbolPrinter& symbols, std::string& out) const;

 private:
  std::vector<HistTable::Entry> sorted_entries() const;
  void print_tracked(HistTable::Entry entry, SymbolPrinter& symbols, std::string& out) const;
  void print_snapshot(SymbolPrinter& symbols, std::string& out) const;

  const HistPlan& plan_;
  std::string trigger_;
  HistTable table_;
  Histogram::Snapshot snapshot_;
};

}  // namespace utracefs::fs
