#include "fs/function/profile.h"

#include <algorithm>
#include <bit>
#include <optional>

namespace utracefs::fs {
namespace {

/// A call's OpenCall::note.
struct ProfileNote {
  CallTree::PathId path = CallTree::kRoot;  ///< Its caller's, if the tree has no room for its own.
  std::uint32_t row : 31 = 0;
  std::uint32_t is_truncated : 1 = 0;
};

/// Counts calls of the function in `row` that come from the path of `caller`.
ProfileNote count_calls(ProfileSums& sums, ProfileNote caller, std::uint32_t row,
                        std::uint64_t calls) {
  ProfileNote note = caller;
  note.row = row;
  const CallTree::PathId path =
      note.is_truncated ? CallTree::kRoot : sums.tree.call(note.path, row, calls);
  if (path != CallTree::kRoot) {
    note.path = path;
  } else {
    note.is_truncated = 1;
    sums.counts.truncated += calls;
  }
  sums.rows[row].calls += calls;
  return note;
}

ProfileSums::OnCpu& on_cpu(ProfileSums::Row& row, std::uint32_t cpu) {
  if (cpu >= row.by_cpu.size()) row.by_cpu.resize(cpu + 1);
  return row.by_cpu[cpu];
}

void add_function_sums(const probes::SummedThread::Function& function, ProfileSums::Row& row) {
  for (const auto& [duration, calls] : function.steps) row.durations.count(duration, calls);
  row.durations.widen(function.shortest, function.longest);
  for (const probes::SummedThread::OnCpu& summed : function.cpus) {
    ProfileSums::OnCpu& cpu = on_cpu(row, summed.cpu);
    cpu.calls += summed.calls;
    cpu.time += summed.time;
    cpu.squares += summed.squares;
  }
}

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

void Profile::on_open(const ShadowStack& stack, OpenCall& call) {
  ProfileNote note;
  if (const OpenCall* caller = stack.top()) {
    note = std::bit_cast<ProfileNote>(caller->note);
    sums_.tree.spend(note.path, call.start - stack.last_change());
  }
  call.note = std::bit_cast<std::uint64_t>(count_calls(sums_, note, tag(), 1));
  ++on_cpu(sums_.rows[tag()], thread().cpu).calls;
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
  ProfileSums::OnCpu& cpu = on_cpu(row, thread().cpu);
  cpu.time += shown;
  cpu.squares += static_cast<double>(shown) * static_cast<double>(shown);
}

std::vector<std::uint64_t> Profile::merge(const probes::SummedThread& thread,
                                          const Numbering& numbering, ProfileSums& into) const {
  const auto row_of = [&](std::uint16_t number) -> std::optional<std::uint32_t> {
    const std::shared_ptr<const Function> function = numbering(number);
    const auto row = function ? row_by_address_.find(function->address) : row_by_address_.end();
    return row != row_by_address_.end() ? std::optional(row->second) : std::nullopt;
  };
  std::vector<std::uint64_t> notes;
  notes.reserve(thread.paths.size());
  for (const probes::SummedThread::Path& path : thread.paths) {
    ProfileNote note;
    if (path.parent < notes.size()) note = std::bit_cast<ProfileNote>(notes[path.parent]);
    if (const auto row = row_of(path.function)) note = count_calls(into, note, *row, path.calls);
    into.tree.spend(note.path, path.self);
    notes.push_back(std::bit_cast<std::uint64_t>(note));
  }
  for (const probes::SummedThread::Function& function : thread.functions) {
    if (const auto row = row_of(function.number)) add_function_sums(function, into.rows[*row]);
  }
  into.counts.unwound += thread.unwound;
  into.counts.unfinished += thread.unfinished;
  into.counts.unfollowed += thread.unfollowed;
  into.counts.in_flight += thread.returns_without_entry;
  return notes;
}

void Profile::take_over(const probes::SummedThread& summed, const Numbering& numbering) {
  const std::vector<std::uint64_t> notes = merge(summed, numbering, sums_);
  std::vector<OpenCall> calls;
  std::unordered_map<std::uint64_t, std::uint64_t> removed_at;
  for (const probes::SummedThread::Call& call : summed.open_calls) {
    const std::shared_ptr<const Function> function = numbering(summed.paths[call.path].function);
    if (!function || !row_by_address_.contains(function->address)) break;
    calls.push_back({function->address, call.slot, call.start, call.in_callees, notes[call.path]});
    removed_at[function->address] = call.removed_at;
  }
  if (calls.empty()) return;

  Thread& thread = choose_thread(summed.tid);
  thread.space = summed.space;
  thread.last_seen = summed.last_seen;
  const auto& cpus = sums_.rows[std::bit_cast<ProfileNote>(calls.back().note).row].by_cpu;
  thread.cpu = static_cast<std::uint32_t>(std::max<std::size_t>(cpus.size(), 1) - 1);
  thread.stack.take_over(calls, summed.last_change);
  thread.stack.abandon_removed([&](const OpenCall& call) { return removed_at[call.function]; });
  if (summed.tid == 0) thread.stack.finish(summed.last_seen);
}

ProfileSums Profile::sums(probes::CallSums* targets, const Numbering& numbering) {
  if (targets != nullptr) {
    targets->take_ended([&](const probes::SummedThread& thread) { take_over(thread, numbering); });
  }
  ProfileSums sums = sums_;
  sums.counts.in_flight += returns_without_entry;
  if (targets != nullptr) {
    targets->read([&](const probes::SummedThread& thread) { merge(thread, numbering, sums); });
  }
  return sums;
}

void Profile::add_samples(const CpuSampler::Harvest& harvest, const probes::SymbolMap& symbols,
                          const std::function<const probes::AddressSpace*(pid_t)>& space_of) {
  ProfileSums::Samples& samples = sums_.samples;
  samples.unsampled_threads = std::max(samples.unsampled_threads, harvest.unsampled_threads);
  for (const CpuSampler::Thread& thread : harvest.threads) {
    if (!instance().function_pids().admits(thread.tid)) continue;
    samples.cpu_time += thread.cpu_time;
    samples.count += thread.addresses.size();
    samples.user_time += thread.addresses.size() * harvest.period;
    const probes::AddressSpace* const space = space_of(thread.pid);
    if (space == nullptr) continue;
    for (const std::uint64_t address : thread.addresses) {
      const auto symbol = symbols.find(space->to_global(probes::RemoteAddress{address}));
      if (!symbol) continue;
      ProfileSums::Samples::Place& place = samples.functions[symbol->address.value];
      if (place.time == 0) place = {std::string(symbol->module), std::string(symbol->name)};
      place.time += harvest.period;
    }
  }
}

}  // namespace utracefs::fs
