#pragma once

#include <functional>
#include <memory>

#include "probes/engine.h"
#include "probes/engine/targets/debouncer.h"
#include "probes/kernel/formats.h"
#include "probes/kernel/keeper.h"
#include "probes/kernel/symbols.h"

namespace utracefs::probes::kernel {

/// What kprobes and uprobes share: the kernel's tracefs, the threads' parts, and the agent's
/// engine, whose drain reads the kernel too. Belongs to the strand.
class Backend {
 public:
  static Result<std::unique_ptr<Backend>> create(Loop& loop, HitConsumer& consumer);
  ~Backend();

  Engine& agents() const { return *agents_; }
  const Tracefs& tracefs() const { return *tracefs_; }
  Symbols& symbols() { return symbols_; }
  Formats& formats() { return formats_; }
  /// For the drain, but for what it says otherwise.
  Tasks& tasks() { return tasks_; }
  std::uint64_t lost() const { return timeline_.lost(); }

  /// From any thread. The task runs on the strand, unless this has gone by then.
  void post(Loop::Task task);
  /// As Loop::offload, with the same proviso. The work may use tracefs().
  void offload(std::function<void(const Tracefs&)> work, Loop::Task then);
  /// As Engine::in_hit_order, with the kernel's records among the hits.
  void in_hit_order(std::function<void()> action);

  /// A new event in our group, which the kernel does not have yet.
  std::shared_ptr<Event> make_event(Event::Kind kind);
  /// There is one for each name.
  Result<std::shared_ptr<Event>> static_event(const EventName& name);
  void define(std::shared_ptr<Event> event, std::function<void(Result<void>)> done);
  void enable(Keeper::Events events, std::function<void(Keeper::Results)> done);

  /// Counted. While it has a user, an event stays enabled.
  void use(Event& event);
  void release(Event& event);
  void connect(const std::shared_ptr<Event>& event, std::shared_ptr<const Outlet> outlet);
  void retire(Event& event);
  /// Does now what is otherwise done after a quiet spell, and says when the kernel has done it.
  void tidy(Engine::Done done);

  Engine::Notice notice = [](const std::string&) {};
  /// Called a few times a second.
  Loop::Task on_tick = [] {};

 private:
  class TaskListener;

  Backend(Loop& loop, HitConsumer& consumer, std::unique_ptr<Tracefs> tracefs, std::string symbols);
  Result<void> start();
  void pump();
  void schedule_pump();

  Loop& loop_;
  std::shared_ptr<bool> is_gone_ = std::make_shared<bool>(false);
  std::shared_ptr<Tracefs> tracefs_;
  Symbols symbols_;
  Formats formats_;
  Tasks tasks_;
  std::vector<std::unique_ptr<TaskListener>> task_listeners_;
  Timeline timeline_;
  std::atomic<bool> is_pumping_ = false;
  std::unique_ptr<Engine> agents_;
  std::map<std::string, std::shared_ptr<Event>> static_events_;
  std::uint64_t serial_ = 0;
  std::size_t users_ = 0;
  Timer pump_timer_;
  Debouncer::Clock::time_point next_tick_;
  Debouncer tidying_;
  Keeper keeper_;
};

}  // namespace utracefs::probes::kernel
