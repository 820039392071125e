#include "probes/kernel/dispatcher.h"

namespace utracefs::probes::kernel {
namespace {

/// Knows the one binary that a uprobe is in. The kernel's addresses are global as they are.
class SiteSpace final : public AddressSpace {
 public:
  SiteSpace(std::uint64_t shift, Range<GlobalAddress> binary) : shift_(shift), binary_(binary) {}

  GlobalAddress to_global(RemoteAddress address) const override {
    const GlobalAddress shifted = {address.value + shift_};
    return binary_.contains(shifted) ? shifted : GlobalAddress{address.value};
  }

 private:
  std::uint64_t shift_;
  Range<GlobalAddress> binary_;
};

/// Where a probe's record has its first argument.
std::size_t header_size(const Event& event) {
  const std::size_t addresses = event.returns == Event::Return::kByKernel ? 2 : 1;
  return RawRecord::kCommonSize + addresses * sizeof(std::uint64_t);
}

}  // namespace

// The kernel has dropped most of these already. A switch between the daemon and a thread of someone
// else's stays, since it says why that thread was not running.
bool Dispatcher::is_own_work(const Event& event, const RawRecord& record) {
  const bool by_us = record.task->pid == own_pid_;
  if (!event.other_thread) return by_us;
  const pid_t other = tasks_.find(record.at<pid_t>(*event.other_thread)).pid;
  if (by_us) return other == own_pid_ || other == 0;
  return other == own_pid_ && (!event.is_switch || record.task->pid == 0);
}

void Dispatcher::dispatch(const Event& event, RawRecord record, std::uint64_t made) {
  const auto tid = record.at<pid_t>(RawRecord::kTidOffset);
  record.task = &tasks_.find(tid);
  if (is_own_work(event, record)) return;
  if (event.kind == Event::Kind::kUprobe) {
    const auto index = record.at<std::uint32_t>(header_size(event));
    if (index >= event.sites.size() || !tasks_.is_target(record.task->pid)) return;
    const UprobeSite& site = event.sites[index];
    if (site.outlet->takes(made)) make_hit(event, record, *site.outlet, &site);
    return;
  }
  for (const auto& outlet : event.outlets) {
    if (!outlet->takes(made)) continue;
    if (outlet->listener == nullptr) {
      make_hit(event, record, *outlet, nullptr);
      continue;
    }
    std::uint64_t& lost = unreported_[record.cpu];
    if (lost != 0 && outlet->listener->on_lost(record.cpu, lost)) lost = 0;
    // The record of a fork may have made room among the tasks.
    record.task = &tasks_.find(tid);
    outlet->listener->on_record(record);
  }
}

void Dispatcher::make_hit(const Event& event, const RawRecord& record, const Outlet& outlet,
                          const UprobeSite* site) {
  if (const std::uint64_t lost = std::exchange(unreported_[record.cpu], 0)) {
    consumer_.on_dropped(outlet.cookie, record.cpu, lost);
  }
  Hit hit{};
  hit.cookie = outlet.cookie;
  hit.task = &tasks_.introduce(record.task->tid);
  hit.time = record.time;
  hit.cpu = record.cpu;
  hit.address = {record.at<std::uint64_t>(RawRecord::kCommonSize) - (site ? site->offset : 0)};
  hit.global_address = site ? site->address : GlobalAddress{hit.address.value};
  const SiteSpace space(hit.global_address.value - hit.address.value,
                        site ? site->binary : Range<GlobalAddress>{});
  hit.space = &space;

  std::size_t start = header_size(event) + (site ? sizeof(std::uint32_t) : 0);
  if (event.returns == Event::Return::kByKernel) {
    hit.return_address = {record.at<std::uint64_t>(header_size(event) - sizeof(std::uint64_t))};
  } else if (event.returns == Event::Return::kAsArgument) {
    hit.return_address = {record.at<std::uint64_t>(start)};
    start += sizeof(std::uint64_t);
  }
  outlet.shape.copy(record.bytes, start, data_);
  hit.data = data_;
  consumer_.on_hits({&hit, 1});
}

}  // namespace utracefs::probes::kernel
