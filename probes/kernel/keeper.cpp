#include "probes/kernel/keeper.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/syscall.h>

#include <csignal>

#include "probes/kernel/lines.h"

namespace utracefs::probes::kernel {
namespace {

std::string file_of(const Event& event, const char* name) {
  return "events/" + event.name.path() + '/' + name;
}

/// Returns once the kernel has finished writing every record that it had begun. A nohz_full kernel
/// refuses, and there a hit at the very moment of a handover may be recorded twice.
void wait_for_kernel_handlers() { ::syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0); }

}  // namespace

Keeper::~Keeper() {
  request([this] { is_stopping_ = true; });
  if (thread_.joinable()) thread_.join();
}

Result<void> Keeper::start(const Events& events) {
  Result<Directory> instance = open_instance(instance_serial_);
  UTRACEFS_TRY(instance);
  instance_ = *std::move(instance);
  for (const auto& event : events) UTRACEFS_TRY(enable_now(event));
  thread_ = std::thread([this] { run(); });
  return {};
}

void Keeper::request(Step step) {
  const std::scoped_lock lock(mutex_);
  requests_.push_back(std::move(step));
  changed_.notify_one();
}

void Keeper::define(std::shared_ptr<Event> event, std::function<void(Result<void>)> done) {
  request([this, event = std::move(event), done = std::move(done)] { done(define_now(event)); });
}

void Keeper::enable(Events events, std::function<void(Results)> done) {
  request([this, events = std::move(events), done = std::move(done)] {
    Results results;
    for (const auto& event : events) results.push_back(enable_now(event));
    done(std::move(results));
  });
}

void Keeper::tidy(std::function<void(Result<void>)> done) {
  request([this, done = std::move(done)] { waiting_for_tidying_.push_back(done); });
}

void Keeper::run() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  pthread_setname_np(pthread_self(), "utracefs-kernel");
  while (!is_stopping_) {
    if (tidying_.empty() && !waiting_for_tidying_.empty()) {
      plan_tidying(std::exchange(waiting_for_tidying_, {}));
    }
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return !requests_.empty() || !tidying_.empty(); });
    std::deque<Step>& steps = requests_.empty() ? tidying_ : requests_;
    const Step step = std::move(steps.front());
    steps.pop_front();
    lock.unlock();
    step();
  }
}

Result<void> Keeper::define_now(const std::shared_ptr<Event>& event) {
  if (events_.contains(event)) return {};
  for (const std::string& command : event->commands) {
    const Result<void> defined = tracefs_.define(command);
    if (defined) continue;
    if (&command != &event->commands.front()) (void)tracefs_.undefine(event->name);
    return defined;
  }
  const Result<std::string> type = tracefs_.top().read(file_of(*event, "id"));
  UTRACEFS_TRY(type);
  events_.emplace(event, State());
  timeline_.route(static_cast<std::uint16_t>(number_in(*type)), event);
  return {};
}

Result<void> Keeper::enable_now(const std::shared_ptr<Event>& event) {
  UTRACEFS_TRY(define_now(event));
  State& state = events_.at(event);
  if (state.is_enabled) return {};
  if (const Result<void> enabled = instance_->write(file_of(*event, "enable"), "1"); !enabled) {
    return os_error("The kernel cannot enable it", enabled.error().code);
  }
  state = {true, instance_serial_};
  return {};
}

Result<Directory> Keeper::open_instance(std::uint32_t serial) {
  Result<Directory> instance = tracefs_.make_instance(serial);
  UTRACEFS_TRY(instance);
  Timeline::Readers readers;
  for (std::uint32_t cpu = 0; cpu < cpu_count(); ++cpu) {
    auto reader = CpuReader::open(*instance, cpu);
    if (reader) {
      readers.push_back(*std::move(reader));
    } else if (cpu == 0 || reader.error().code != ENOENT) {
      readers.clear();
      instance->remove();
      return reader.error();
    }
  }
  timeline_.add_instance(std::move(readers));
  return instance;
}

void Keeper::plan_tidying(std::vector<std::function<void(Result<void>)>> waiting) {
  const auto outcome = std::make_shared<Result<void>>();
  const auto note = [outcome](Result<void> result) {
    if (*outcome) *outcome = std::move(result);
  };
  Events retired;
  bool needs_handover = false;
  for (const auto& [event, state] : events_) {
    if (state.is_enabled && event->users == 0) {
      tidying_.emplace_back([this, unused = event] { disable_if_unused(unused); });
    }
    if (!event->is_retired) continue;
    retired.push_back(event);
    needs_handover = needs_handover || state.last_instance == instance_serial_;
  }
  if (needs_handover) tidying_.emplace_back([this, note] { note(hand_over()); });
  for (const auto& event : retired) {
    tidying_.emplace_back([this, note, event] { note(remove(event)); });
  }
  tidying_.emplace_back([outcome, waiting = std::move(waiting)] {
    for (const auto& done : waiting) done(*outcome);
  });
}

void Keeper::disable_if_unused(const std::shared_ptr<Event>& event) {
  if (event->users == 0 && instance_->write(file_of(*event, "enable"), "0")) {
    events_.at(event).is_enabled = false;
  }
}

Result<void> Keeper::hand_over() {
  Result<Directory> next = open_instance(instance_serial_ + 1);
  UTRACEFS_TRY(next);
  std::vector<State*> moved;
  for (auto& [event, state] : events_) {
    if (!state.is_enabled || event->users == 0) continue;
    const Result<void> enabled = next->write(file_of(*event, "enable"), "1");
    // The event of a module goes with its module.
    if (enabled || enabled.error().code == ENOENT) {
      moved.push_back(&state);
      continue;
    }
    timeline_.cancel_handover();
    remove_instance(std::make_shared<Directory>(*std::move(next)));
    return enabled;
  }
  ++instance_serial_;
  for (auto& [event, state] : events_) state.is_enabled = false;
  for (State* state : moved) *state = {true, instance_serial_};

  wait_for_kernel_handlers();
  timeline_.reach(&Handover::cut);
  wait_for_kernel_handlers();
  timeline_.reach(&Handover::end);
  remove_instance(std::make_shared<Directory>(std::exchange(*instance_, *std::move(next))));
  return {};
}

void Keeper::remove_instance(std::shared_ptr<Directory> instance) {
  if (timeline_.has_one_instance()) {
    instance->remove();
    return;
  }
  // The drain may be far behind, and requests must not wait for it.
  hurry_();
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::milliseconds(5), [this] { return !requests_.empty(); });
  tidying_.emplace_front([this, instance = std::move(instance)] { remove_instance(instance); });
}

Result<void> Keeper::remove(const std::shared_ptr<Event>& event) {
  // Then the handover has failed. A later tidying tries again.
  if (events_.at(event).last_instance == instance_serial_) return {};
  const Result<void> removed = tracefs_.undefine(event->name);
  if (!removed && removed.error().code != ENOENT) {
    return os_error("cannot remove the kernel's event " + event->name.path(), removed.error().code);
  }
  events_.erase(event);
  return {};
}

}  // namespace utracefs::probes::kernel
