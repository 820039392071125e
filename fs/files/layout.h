#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "fs/core/tracer.h"
#include "fs/tree/node.h"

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

  /// Adds an entry that is `Kind(subject..., extra...)`.
  template <typename Kind, typename... Extra>
  void add(std::string name, Extra... extra) {
    add(std::move(name),
        [extra...](Subject... subject) { return std::make_unique<Kind>(subject..., extra...); });
  }

  const std::vector<Row>& rows() const { return rows_; }

 private:
  std::vector<Row> rows_;
};

/// Which files the tree has. Each feature adds its own before the mount is served.
struct Layout {
  EntryTable<Tracer&> root;                         ///< The top directory only.
  EntryTable<Tracer&> own;                          ///< `utracefs/`.
  EntryTable<Instance&> instance;                   ///< The top directory and each instance's.
  EntryTable<Instance&, std::uint32_t> cpu;         ///< `per_cpu/cpuN/`.
  EntryTable<Instance&> options;                    ///< `options/`.
  EntryTable<Instance&> events;                     ///< `events/`, beside the groups.
  EntryTable<Instance&, const std::string&> group;  ///< `events/GROUP/`, beside the events.
  EntryTable<EventFile&> event;                     ///< `events/GROUP/EVENT/`.

  /// Lines for the end of `README`, where tools look for what is supported.
  std::string readme;
  /// Takes a command of `dynamic_events` that starts with `s`.
  std::function<Result<void>(std::string_view command)> define_synthetic;
};

}  // namespace utracefs::fs
