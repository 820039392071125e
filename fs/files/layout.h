#pragma once

#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "fs/model/instance.h"
#include "fs/tree/report_file.h"

namespace utracefs::fs {

/// The entries of one kind of directory, each made on look-up from what the directory stands for.
template <typename... Subject>
class EntryTable {
 public:
  using Make = std::function<std::unique_ptr<Node>(Subject...)>;

  struct Row {
    std::string name;
    /// May return null, where the subject has no such entry.
    Make make;
  };

  void add(std::string name, Make make) { rows_.push_back({std::move(name), std::move(make)}); }

  /// Adds an entry that is `Kind(subject..., extra...)`. Wrap a reference in std::ref.
  template <typename Kind, typename... Extra>
  void add(std::string name, Extra... extra) {
    add(std::move(name), [... extra = std::move(extra)](Subject... subject) {
      return std::make_unique<Kind>(subject..., extra...);
    });
  }

  /// Adds a read-only file.
  void add_report(std::string name,
                  typename ReportFile<std::remove_reference_t<Subject>...>::Report report,
                  mode_t mode = File::kReadOnly) {
    add(std::move(name), [report = std::move(report), mode](Subject... subject) {
      return std::make_unique<ReportFile<std::remove_reference_t<Subject>...>>(subject..., report,
                                                                               mode);
    });
  }

  const std::vector<Row>& rows() const { return rows_; }

 private:
  std::vector<Row> rows_;
};

/// Which files the tree has. Each feature adds its own before the mount is served.
struct Layout {
  EntryTable<> root;                                ///< The top directory only.
  EntryTable<> own;                                 ///< `utracefs/`.
  EntryTable<Instance&> instance;                   ///< The top directory and each instance's.
  EntryTable<Instance&, const std::uint32_t&> cpu;  ///< `per_cpu/cpuN/`.
  EntryTable<Instance&> options;                    ///< `options/`.
  EntryTable<Instance&> events;                     ///< `events/`, beside the groups.
  EntryTable<Instance&, const std::string&> group;  ///< `events/GROUP/`, beside the events.
  EntryTable<EventFile&> event;                     ///< `events/GROUP/EVENT/`.

  /// Lines for the end of `README`, where tools look for what is supported.
  std::string readme;
};

}  // namespace utracefs::fs
