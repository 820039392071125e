#include "fs/control/off_cpu.h"

#include <algorithm>

#include "fs/function/kernel_calls.h"

namespace utracefs::fs {
namespace {

using probes::kernel::RawRecord;

enum class Happening : std::uint8_t { kSystemCall, kSystemReturn, kSwitch, kWakeUp };

struct WatchedEvent {
  Happening happening;
  const char* group;
  const char* name;
  const char* field;  ///< What it needs beside the other thread.
};

constexpr std::array<WatchedEvent, 4> kWatchedEvents = {{
    {Happening::kSystemCall, "raw_syscalls", "sys_enter", "id"},
    {Happening::kSystemReturn, "raw_syscalls", "sys_exit", "id"},
    {Happening::kSwitch, "sched", "sched_switch", "prev_state"},
    {Happening::kWakeUp, "sched", "sched_wakeup", "pid"},
}};

}  // namespace

class OffCpu::Listener final : public probes::kernel::RecordListener {
 public:
  Listener(OffCpu& owner, const WatchedEvent& event, const probes::kernel::Format& format)
      : owner_(owner),
        happening_(event.happening),
        value_(format.offset_of(event.field)),
        other_thread_(format.other_thread.value_or(0)) {}

  void on_record(const RawRecord& record) override {
    const DrainLock::Guard guard(owner_.model_.lock());
    for (const auto& follower : owner_.calls_.followers()) tell(*follower, record);
    owner_.model_.announce_records();
  }

  bool on_lost(std::uint32_t cpu, std::uint64_t count) override {
    const DrainLock::Guard guard(owner_.model_.lock());
    for (const auto& follower : owner_.calls_.followers()) follower->on_dropped(cpu, count);
    return !owner_.calls_.followers().empty();
  }

 private:
  void tell(CallFollower& follower, const RawRecord& record) const {
    /// A thread that was preempted has none of these bits in its state.
    constexpr std::uint64_t kAsleep = 0xff;
    const KernelCalls& calls = KernelCalls::get();
    const CallFollower::Moment own = {record.task->tid, record.cpu, record.time};
    const CallFollower::Moment other = {record.at<pid_t>(other_thread_), record.cpu, record.time};
    const auto value = record.at<std::uint64_t>(value_);
    switch (happening_) {
      case Happening::kSystemCall:
        return follower.enter_kernel(own, calls.system_call(value));
      case Happening::kSystemReturn:
        // By the end of rt_sigreturn its number has been overwritten.
        follower.leave_kernel(own, [&](std::uint64_t at) { return calls.find(at) != nullptr; });
        return;
      case Happening::kSwitch:
        follower.enter_kernel(own, (value & kAsleep) != 0 ? calls.blocked() : calls.runnable());
        follower.leave_kernel(other, [&](std::uint64_t at) {
          return at == calls.blocked()->address || at == calls.runnable()->address;
        });
        return;
      case Happening::kWakeUp:
        if (follower.leave_kernel(other, [&](auto at) { return at == calls.blocked()->address; })) {
          follower.enter_kernel(other, calls.runnable());
        }
    }
  }

  OffCpu& owner_;
  Happening happening_;
  std::uint32_t value_;
  std::uint32_t other_thread_;
};

OffCpu::OffCpu(Model& model, CallRecorder& calls, probes::kernel::KernelEngine& engine)
    : model_(model), calls_(calls), engine_(engine) {
  std::vector<std::string> names;
  for (const auto& call : KernelCalls::get().all()) names.push_back(call->names.front().symbol);
  engine.set_labels(std::move(names));
}

OffCpu::~OffCpu() = default;

Job<Result<void>> OffCpu::turn_on(Request& request) {
  while (probes_.size() < kWatchedEvents.size()) {
    const WatchedEvent& event = kWatchedEvents[probes_.size()];
    const probes::kernel::EventName name = {event.group, event.name};
    const auto format = engine_.formats().load(name);
    if (!format) co_return format.error();
    listeners_.push_back(std::make_unique<Listener>(*this, event, **format));
    probes_.push_back(engine_.register_listener(name, *listeners_.back()));
  }
  is_on_ = true;
  const auto outcome = std::make_shared<Result<void>>();
  const Latch answered;
  engine_.enable(probes_, [outcome, answered](const std::vector<Result<void>>& results) {
    const auto failure = std::ranges::find_if(results, [](const auto& each) { return !each; });
    if (failure != results.end()) *outcome = *failure;
    answered.set();
  });
  const Result<void> waited = co_await request.wait(answered);
  if (!waited || !*outcome) turn_off();
  co_return waited ? *outcome : waited;
}

void OffCpu::turn_off() {
  is_on_ = false;
  for (const probes::ProbeId probe : probes_) engine_.disable(probe);
}

}  // namespace utracefs::fs
