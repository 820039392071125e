#include "daemon/session/time_split.h"

#include <map>
#include <set>
#include <unordered_map>

#include "daemon/parse/tables.h"

namespace utracefs::cli {

Result<void> split_times(const Tracefs& files, Profile& profile) {
  const Result<std::string> paths = files.read("utracefs/profile_paths");
  UTRACEFS_TRY(paths);
  enum Column : std::uint8_t { kId, kParent, kModule, kSymbol, kName, kCalls, kTotal, kSelf };
  using Key = std::pair<std::string, std::string>;
  struct Path {
    std::uint64_t parent;
    FunctionProfile::OffCpu* sums;
  };
  std::map<Key, FunctionProfile::OffCpu> by_function;
  std::unordered_map<std::uint64_t, Path> by_id;
  for_each_row(*paths, '\t', kSelf + 1, [&](const Columns& row) {
    const FunctionName function = function_in(row, kModule);
    const std::uint64_t id = leading_number(row[kId]);
    by_id[id] = {leading_number(row[kParent]), &by_function[{function.module, function.symbol}]};
    const bool is_blocked = function.symbol == "[blocked]";
    if (function.module != "kernel" || (!is_blocked && function.symbol != "[runnable]")) return;

    // A path comes after its parent. A function that recurses gets the time once.
    std::set<FunctionProfile::OffCpu*> callers;
    for (auto path = by_id.find(id); path != by_id.end(); path = by_id.find(path->second.parent)) {
      callers.insert(path->second.sums);
      if (path->second.parent >= path->first) break;
    }
    for (FunctionProfile::OffCpu* sums : callers) {
      (is_blocked ? sums->blocked : sums->runnable) += leading_number(row[kSelf]);
    }
  });
  for (FunctionProfile& row : profile.functions) {
    row.off_cpu = by_function[{row.function.module, row.function.symbol}];
  }
  return {};
}

}  // namespace utracefs::cli
