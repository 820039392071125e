#include "fs/function/profile.h"

#include <bit>

namespace utracefs::fs {
namespace {

/// A call's OpenCall::note.
struct ProfileNote {
  CallTree::PathId path = CallTree::kRoot;  ///< Its caller's, if the tree has no room for its own.
  std::uint32_t row : 31 = 0;
  std::uint32_t is_truncated : 1 = 0;
};

}  // namespace

std::uint32_t Profile::subscribe(const std::shared_ptr<const Function>& function,
                                 std::uint32_t /*flags*/) {
  const auto next = static_cast<std::uint32_t>(sums_.rows.size());
  const auto [known, is_new] = row_by_address_.try_emplace(function->address, next);
  if (is_new) sums_.rows.emplace_back();
  // Another binary can have the address only if this one was never hit.
  sums_.rows[known->second].function = function;
  return known->second;
}

ProfileSums::OnCpu& Profile::on_this_cpu(ProfileSums::Row& row) {
  if (thread().cpu >= row.by_cpu.size()) row.by_cpu.resize(thread().cpu + 1);
  return row.by_cpu[thread().cpu];
}

void Profile::on_open(const ShadowStack& stack, OpenCall& call) {
  ProfileNote note;
  if (const OpenCall* caller = stack.top()) {
    note = std::bit_cast<ProfileNote>(caller->note);
    sums_.tree.spend(note.path, call.start - stack.last_change());
  }
  note.row = tag();
  const CallTree::PathId path =
      note.is_truncated ? CallTree::kRoot : sums_.tree.call(note.path, tag());
  if (path != CallTree::kRoot) {
    note.path = path;
  } else {
    note.is_truncated = 1;
    ++sums_.counts.truncated;
  }
  call.note = std::bit_cast<std::uint64_t>(note);
  ProfileSums::Row& row = sums_.rows[tag()];
  ++row.calls;
  ++on_this_cpu(row).calls;
}

void Profile::on_close(const ShadowStack& stack, const OpenCall& call, std::uint64_t time,
                       CallEnd end) {
  if (end == CallEnd::kUnfollowed) {
    ++sums_.counts.unfollowed;
    return;
  }
  if (end == CallEnd::kUnwound) ++sums_.counts.unwound;
  if (end == CallEnd::kUnfinished) ++sums_.counts.unfinished;
  const auto note = std::bit_cast<ProfileNote>(call.note);
  sums_.tree.spend(note.path, time - stack.last_change());

  ProfileSums::Row& row = sums_.rows[note.row];
  const std::uint64_t duration = time - call.start;
  row.durations.add(duration);
  const std::uint64_t shown =
      instance().options().graph_time ? duration : duration - call.in_callees;
  ProfileSums::OnCpu& cpu = on_this_cpu(row);
  cpu.time += shown;
  cpu.squares += static_cast<double>(shown) * static_cast<double>(shown);
}

}  // namespace utracefs::fs
