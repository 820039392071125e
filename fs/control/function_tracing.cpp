#include "fs/control/function_tracing.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace utracefs::fs {

FunctionTracing::FunctionTracing(Loop& loop, Model& model, probes::Engine& engine,
                                 CallRecorder& recorder)
    : model_(model), engine_(engine), recorder_(recorder), jobs_(loop) {
  last_update_.set();
}

FunctionTracing::~FunctionTracing() {
  choices_.clear();
  profiler_.end();
  retract();
}

FunctionTracing::Choice& FunctionTracing::of(Instance& instance) {
  Choice& choice = choices_[&instance];
  if (!choice.instance) {
    choice.instance = instance.shared_from_this();
    choice.commands = std::make_shared<FunctionCommands>(instance);
  }
  return choice;
}

void FunctionTracing::on_removal() {
  const auto is_removed = [](const auto& each) { return each.first->is_removed(); };
  if (std::erase_if(choices_, is_removed) != 0) jobs_.start(retract_soon());
}

Job<> FunctionTracing::retract_soon() {
  retract();
  co_return;
}

bool FunctionTracing::is_tracing() const {
  return profiler_.is_on() || std::ranges::any_of(choices_, [](const auto& each) {
           return each.second.function_tracer || each.second.graph_tracer;
         });
}

bool FunctionTracing::is_active() const {
  return is_tracing() || std::ranges::any_of(choices_, [](const auto& each) {
           return !each.second.commands->empty();
         });
}

void FunctionTracing::begin_session() {
  if (is_tracing()) return;
  overhead_.restart();
  taps_.forget();
}

Job<Result<void>> FunctionTracing::set_tracer(Request& request, Instance& instance,
                                              TracerKind kind) {
  if (kind == instance.tracer()) return kind == TracerKind::kNop ? finished() : apply(request);
  Choice& choice = of(instance);
  choice.function_tracer.reset();
  choice.graph_tracer.reset();
  retract();
  instance.set_tracer(kind);
  if (kind == TracerKind::kNop) return finished();

  begin_session();
  if (kind == TracerKind::kFunction) {
    choice.function_tracer = std::make_shared<FunctionTracer>(choice.instance);
  } else {
    choice.graph_tracer = std::make_shared<GraphTracer>(choice.instance, limits);
  }
  return apply(request);
}

Job<Result<void>> FunctionTracing::set_profiling(Request& request, bool on) {
  if (on && !profiler_.is_on()) {
    begin_session();
    of(model_.top());
    profiler_.begin();
  }
  if (on) return apply(request);
  profiler_.end();
  retract();
  return finished();
}

void FunctionTracing::review_profile() {
  const auto has_graph = [](const auto& each) { return each.second.graph_tracer != nullptr; };
  profiler_.review(needs_records || !taps_.are_all_numbered() ||
                   std::ranges::any_of(choices_, has_graph));
}

void FunctionTracing::set_overhead(double percent) {
  overhead_.set_percent(percent);
  start_watching();
}

void FunctionTracing::start_watching() {
  if (!std::exchange(is_watching_, true)) jobs_.start(watch());
}

void FunctionTracing::await_binaries() {
  if (!is_tracing()) return engine_.on_new_binary(nullptr);
  engine_.on_new_binary([this](const probes::NewBinary& /*binary*/, probes::Engine::Done done) {
    jobs_.start(call_when_set(start_update(), std::move(done)));
  });
}

Job<> FunctionTracing::call_when_set(Latch latch, probes::Engine::Done done) {
  co_await jobs_.wait(latch);
  done();
}

Job<Result<void>> FunctionTracing::refresh(Request& request) {
  // The engine starts afresh, so it will tell of any dropped binary that comes back.
  await_binaries();
  catalog_.drop_unloaded();
  const Latch done;
  jobs_.start(read_binaries(done));
  return request.wait(done);
}

Job<> FunctionTracing::read_binaries(Latch done) {
  co_await catalog_.add_loaded();
  done.set();
}

Job<Result<void>> FunctionTracing::apply(Request& request) {
  apply_soon();
  return is_active() ? request.wait(last_update_) : finished();
}

void FunctionTracing::apply_soon() {
  if (!is_active()) return retract();
  await_binaries();
  catalog_.drop_unloaded();
  start_update();
  start_watching();
}

void FunctionTracing::retract() {
  if (!is_tracing()) engine_.on_new_binary(nullptr);
  taps_.follow(make_plan());
}

Latch FunctionTracing::start_update() {
  const Latch done;
  jobs_.start(update(std::exchange(last_update_, done), done));
  return done;
}

Job<> FunctionTracing::update(Latch previous, Latch done) {
  co_await jobs_.wait(previous);
  co_await catalog_.add_loaded();
  review_profile();
  co_await profiler_.prepare();
  const TapSet::Plan plan = make_plan();
  co_await taps_.arm(plan);
  // The files may have changed meanwhile.
  review_profile();
  taps_.follow(make_plan());
  profiler_.on_armed();
  done.set();
}

Job<> FunctionTracing::watch() {
  using std::chrono_literals::operator""ms;
  constexpr std::uint64_t kSweepPeriod = 100'000'000;
  std::uint64_t last_sweep = 0;
  while (is_tracing() || overhead_.percent() != 0) {
    co_await jobs_.sleep(overhead_.percent() != 0 ? 20ms : 100ms);
    const std::uint64_t now = hit_time_now();
    const bool sweeps = now - last_sweep >= kSweepPeriod;
    if (sweeps) profiler_.sample();
    const Latch delivered;
    engine_.flush_async(delivered.setter());
    co_await jobs_.wait(delivered);
    // The drain has gone on meanwhile. Hits must not be judged against a time from before them.
    OverheadKeeper::CpuTimes cpu_times = overhead_.read_cpu_times();

    DrainLock::Guard guard;
    while (!(guard = model_.lock().lock_first(std::chrono::microseconds(250)))) {
      co_await jobs_.yield();
    }
    profiler_.catch_up();
    if (sweeps) {
      recorder_.sweep(last_sweep = now);
      model_.announce_records();
    }
    const bool has_dropped =
        overhead_.settle(taps_, recorder_.take_activity(), std::move(cpu_times));
    guard.unlock();
    if (has_dropped) retract();
  }
  is_watching_ = false;
}

TapSet::Plan FunctionTracing::make_plan() {
  TapSet::Plan plan;
  const auto catch_up = [this](FunctionSet& set, Instance& instance) {
    set.catch_up(modules());
    if (const std::string text = set.take_complaint(); !text.empty())
      instance.error_log().add(text);
  };
  catch_up(graph_functions, model_.top());
  catch_up(graph_notrace, model_.top());
  if (profiler_.is_on()) {
    plan.followers.push_back(profiler_.profile());
    plan.needs_cpu_time = !model_.top().options().sleep_time;
  }
  for (auto& [instance, choice] : choices_) {
    if (choice.graph_tracer) {
      plan.followers.push_back(choice.graph_tracer);
      plan.needs_cpu_time = plan.needs_cpu_time || !choice.instance->options().sleep_time;
    }
    catch_up(choice.filter, *choice.instance);
    catch_up(choice.notrace, *choice.instance);
    choice.instance->function_aliases().clear();
    for (const auto& module : modules()) plan_instance(choice, *module, plan);
    choice.commands->for_each([&, &commands = choice.commands](const auto& function, bool stack) {
      plan.add(function, Tap::Kind::kEntries, {nullptr, commands, 0, false, stack});
    });
  }
  for (const auto& module : modules()) {
    for (const auto& landmark : module->landmarks) {
      for (const auto& follower : plan.followers) {
        plan.add(landmark, Tap::Kind::kLandmark, {follower, nullptr, 0, false});
      }
    }
  }
  return plan;
}

void FunctionTracing::plan_instance(const Choice& choice, const FunctionModule& module,
                                    TapSet::Plan& plan) const {
  const bool profiles = profiler_.is_on() && choice.instance.get() == &model_.top();
  if (!profiles && !choice.function_tracer && !choice.graph_tracer) return;
  const bool takes_all = choice.filter.empty() && module.is_executable;
  // An empty filter leaves out the libraries, but not what the graph's own files name in them.
  const bool takes_graph_roots =
      choice.filter.empty() && choice.graph_tracer &&
      (graph_functions.has_any_of(module) || graph_notrace.has_any_of(module));
  if (!takes_all && !takes_graph_roots && !choice.filter.has_any_of(module)) return;

  for (const auto& function : module.functions) {
    const FunctionName* const name = choice.filter.find(*function);
    if (name != nullptr && name != function->names.data()) {
      choice.instance->function_aliases()[function->address] = name->symbol;
    }
    const bool is_chosen = takes_all || name != nullptr;
    if (!is_chosen && !takes_graph_roots) continue;
    if (choice.notrace.contains(*function) || overhead_.dropped().contains(function->address)) {
      continue;
    }
    const Tap::Kind kind =
        function->landmark == libc::Landmark::kNone ? Tap::Kind::kCalls : Tap::Kind::kLandmark;
    if (is_chosen && profiles) plan.add(function, kind, {profiler_.profile(), nullptr});
    if (is_chosen && choice.function_tracer) {
      plan.add(function, Tap::Kind::kEntries,
               {nullptr, choice.function_tracer, 0, true,
                choice.instance->options().function_stack_trace});
    }
    if (!choice.graph_tracer) continue;
    const bool starts = graph_functions.contains(*function);
    const bool hides = graph_notrace.contains(*function);
    if (!is_chosen && !starts && !hides) continue;
    const std::uint32_t flags =
        (starts || graph_functions.empty() ? GraphTracer::kStartsGraph : 0) |
        (hides ? GraphTracer::kHidesGraph : 0);
    plan.add(function, kind, {choice.graph_tracer, nullptr, flags});
  }
}

}  // namespace utracefs::fs
