#include "probes/kernel/backend.h"

#include "probes/base/text.h"

namespace utracefs::probes::kernel {
namespace {

using namespace std::chrono_literals;

constexpr auto kBusyPumpPeriod = 5ms;
constexpr auto kTickPeriod = 200ms;
constexpr auto kQuietSpell = 100ms;
constexpr auto kLongestDelay = 2s;

}  // namespace

class Backend::TaskListener final : public RecordListener {
 public:
  using Method = void (Tasks::*)(const Format&, const RawRecord&);

  TaskListener(Tasks& tasks, Method method, const Format& format)
      : tasks_(tasks), method_(method), format_(format) {}
  void on_record(const RawRecord& record) override { (tasks_.*method_)(format_, record); }

 private:
  Tasks& tasks_;
  Method method_;
  const Format& format_;
};

Backend::Backend(Loop& loop, HitConsumer& consumer, std::unique_ptr<Tracefs> tracefs,
                 std::string symbols)
    : loop_(loop),
      tracefs_(std::move(tracefs)),
      symbols_(std::move(symbols)),
      formats_(*tracefs_, symbols_),
      tasks_(*tracefs_, consumer),
      timeline_(consumer, tasks_),
      pump_timer_(loop),
      tidying_(loop, kQuietSpell, kLongestDelay, [this] { tidy([] {}); }),
      keeper_(*tracefs_, timeline_, [this] { post([this] { pump(); }); }) {}

Backend::~Backend() { *is_gone_ = true; }

Result<std::unique_ptr<Backend>> Backend::create(Loop& loop, HitConsumer& consumer) {
  auto tracefs = Tracefs::open();
  UTRACEFS_TRY(tracefs);
  Result<std::string> symbols = read_file("/proc/kallsyms");
  UTRACEFS_TRY(symbols);
  std::unique_ptr<Backend> backend(
      new Backend(loop, consumer, *std::move(tracefs), *std::move(symbols)));
  UTRACEFS_TRY(backend->start());
  return backend;
}

Result<void> Backend::start() {
  auto agents = Engine::create(loop_, timeline_);
  UTRACEFS_TRY(agents);
  agents_ = *std::move(agents);
  symbols_.put_after(agents_->symbols());

  const std::pair<EventName, TaskListener::Method> followed[] = {
      {{"task", "task_newtask"}, &Tasks::on_new_task},
      {{"task", "task_rename"}, &Tasks::on_rename},
      {{"sched", "sched_process_exec"}, &Tasks::on_exec}};
  Keeper::Events events;
  for (const auto& [name, method] : followed) {
    const auto event = static_event(name);
    UTRACEFS_TRY(event);
    const auto outlet = std::make_shared<Outlet>();
    outlet->listener =
        task_listeners_.emplace_back(new TaskListener(tasks_, method, **formats_.load(name))).get();
    connect(*event, outlet);
    ++events.emplace_back(*event)->users;
  }
  UTRACEFS_TRY(keeper_.start(events));
  schedule_pump();
  return {};
}

void Backend::post(Loop::Task task) {
  loop_.post([is_gone = is_gone_, task = std::move(task)] {
    if (!*is_gone) task();
  });
}

void Backend::offload(std::function<void(const Tracefs&)> work, Loop::Task then) {
  loop_.offload(
      [weak = std::weak_ptr(tracefs_), work = std::move(work)] {
        if (const auto tracefs = weak.lock()) work(*tracefs);
      },
      [is_gone = is_gone_, then = std::move(then)] {
        if (!*is_gone) then();
      });
}

void Backend::in_hit_order(std::function<void()> action) {
  agents_->in_hit_order([this, time = now(), action = std::move(action)] {
    timeline_.advance(time);
    action();
  });
}

void Backend::pump() {
  if (!is_pumping_.exchange(true)) in_hit_order([this] { is_pumping_ = false; });
}

void Backend::schedule_pump() {
  pump_timer_.start(users_ != 0 ? kBusyPumpPeriod : kTickPeriod, [this] {
    pump();
    if (const auto time = Debouncer::Clock::now(); time >= next_tick_) {
      next_tick_ = time + kTickPeriod;
      on_tick();
    }
    schedule_pump();
  });
}

std::shared_ptr<Event> Backend::make_event(Event::Kind kind) {
  auto event = std::make_shared<Event>();
  event->kind = kind;
  event->name = {tracefs_->group(), Tracefs::event_name(++serial_)};
  return event;
}

Result<std::shared_ptr<Event>> Backend::static_event(const EventName& name) {
  const Result<const Format*> format = formats_.load(name);
  UTRACEFS_TRY(format);
  std::shared_ptr<Event>& event = static_events_[name.path()];
  if (event) return event;
  event = std::make_shared<Event>();
  event->name = name;
  event->other_thread = (*format)->other_thread;
  event->is_switch = name.name == "sched_switch";
  return event;
}

void Backend::define(std::shared_ptr<Event> event, std::function<void(Result<void>)> done) {
  tidying_.postpone();
  keeper_.define(std::move(event), [this, done = std::move(done)](Result<void> result) {
    post([done, result = std::move(result)] { done(result); });
  });
}

void Backend::enable(Keeper::Events events, std::function<void(Keeper::Results)> done) {
  if (events.empty()) return done({});
  tidying_.postpone();
  keeper_.enable(std::move(events), [this, done = std::move(done)](Keeper::Results results) {
    post([done, results = std::move(results)] { done(results); });
  });
}

void Backend::use(Event& event) {
  ++event.users;
  if (users_++ != 0) return;
  tasks_.reports_forks = true;
  schedule_pump();
}

void Backend::release(Event& event) {
  if (--event.users == 0) tidying_.request();
  if (--users_ == 0) tasks_.reports_forks = false;
}

void Backend::connect(const std::shared_ptr<Event>& event, std::shared_ptr<const Outlet> outlet) {
  timeline_.connect(event, std::move(outlet));
}

void Backend::retire(Event& event) {
  event.is_retired = true;
  tidying_.request();
}

void Backend::tidy(Engine::Done done) {
  tidying_.cancel();
  keeper_.tidy([this, done = std::move(done)](Result<void> result) {
    post([this, done, result = std::move(result)] {
      if (!result)
        notice("The kernel still has events that were removed: " + result.error().message);
      done();
    });
  });
}

}  // namespace utracefs::probes::kernel
