// engine SUBJECT: uses every method of the release's Engine, and all of its client.h.
#include "probes/engine.h"

#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <thread>
#include <utility>

#include "check.h"
#include "probes/base/task.h"
#include "probes/client.h"

using namespace utracefs;
using namespace utracefs::probes;
using Source = FetchArg::Source;
using Store = FetchArg::Store;

static_assert(kDefaultMaxActive == 256 && kMaxActiveLimit >= 4096 && kMaxProbes >= 131072);
static_assert(kMaxArgs >= 128 && kMaxLoads >= 16 && kMaxFixedBytes >= 3072 &&
              kMaxDataBytes >= 4000);

struct Record {
  template <typename T>
  T at(std::size_t offset) const {
    T value;
    CHECK(offset + sizeof value <= data.size());
    std::memcpy(&value, &data[offset], sizeof value);
    return value;
  }
  std::string text_at(std::size_t offset) const {
    const auto word = at<std::uint32_t>(offset);
    return {reinterpret_cast<const char*>(&data.at(word & 0xffff)), (word >> 16) - 1};
  }

  void* cookie;
  Task task;
  RemoteAddress address;
  GlobalAddress global_address;
  GlobalAddress caller;
  std::vector<std::uint8_t> data;
  std::vector<GlobalAddress> stack;
};

struct Recorder : HitConsumer {
  void on_hits(std::span<const Hit> hits) override {
    const std::lock_guard lock(mutex);
    for (const Hit& hit : hits) {
      CHECK(hit.time != 0 && hit.cpu < cpu_count() && hit.task->tid == last_task);
      const AddressSpace& space = *hit.space;
      CHECK(space.to_global(hit.address) == hit.global_address);
      records.push_back({hit.cookie,
                         *hit.task,
                         hit.address,
                         hit.global_address,
                         space.to_global(hit.return_address),
                         {hit.data.begin(), hit.data.end()},
                         {hit.stack.begin(), hit.stack.end()}});
    }
  }
  void on_task(const Task& task) override { last_task = task.tid; }
  void on_dropped(void*, std::uint32_t, std::uint64_t count) override { CHECK(count == 0); }

  std::mutex mutex;
  std::vector<Record> records;
  pid_t last_task = 0;
};

class User {
 public:
  explicit User(const char* subject) : subject_(subject) {
    auto created = Engine::create(loop_, recorder_);
    CHECK(created);
    engine_ = *std::move(created);
    const Engine::Notice notice = [this](const std::string& message) { notices_ += message; };
    engine_->on_notice(notice);
  }

  void use_settings() {
    CHECK(engine_->settings().allow_pause && !engine_->settings().trust_seccomp);
    engine_->configure(Settings{.allow_pause = false, .trust_seccomp = true});
    CHECK(!engine_->settings().allow_pause && engine_->settings().trust_seccomp);
    engine_->configure({true, true});
  }

  void attach() {
    CHECK(std::string_view(kAddressVariable) == "UTRACEFS_ADDRESS");
    CHECK(std::string_view(AGENT).ends_with(kAgentFileName));
    CHECK(engine_->register_probe(spec_at(SymbolLocation{"", "work"})).error().cause ==
          Cause::kNoTargets);
    const ProbeId misplaced = enabled(spec_at(SymbolLocation{"subject", "work", 1}));
    CHECK(engine_->sites().at(0).state == "pending" && engine_->sites().at(0).pid == 0);

    start_subject();
    const std::string address = engine_->address();
    CHECK(aside([&] { return check_engine(address); }) && !check_engine("nonsense"));
    CHECK(aside([&] { return attach_process(address, pid_, AGENT); }));
    const TargetStatus target = engine_->targets().at(0);
    CHECK(target.pid == pid_ && target.name == "subject" && target.state == "traced");
    const SiteStatus site = engine_->sites().at(0);
    CHECK(site.state == "refused" && !site.reason.empty());
    CHECK(notices_.find("work") != std::string::npos);
    engine_->unregister_sync(misplaced);
  }

  void use_symbols() {
    const Location location = SymbolLocation{.module = "libc", .symbol = "malloc", .offset = 0};
    await([&](Engine::Done done) { engine_->prepare(location, std::move(done)); });
    CHECK(engine_->prepared(location) && !engine_->is_mid_function(location));
    CHECK(engine_->is_mid_function(SymbolLocation{"subject", "work", 1}));
    CHECK(engine_->register_probe(spec_at(SymbolLocation{"", "no_such_name"})).error().cause ==
          Cause::kUnknownSymbol);

    const auto matches = engine_->match_functions("subject", "work*");
    CHECK(matches && matches->size() == 2);
    const FunctionMatch& match = matches->front();
    CHECK(match.module == "subject" && match.name == "work" && match.unique);
    work_ = match.address;

    const SymbolMap& symbols = engine_->symbols();
    const std::optional<SymbolInfo> symbol = symbols.find(work_ + 1);
    CHECK(symbol && symbol->address == work_ && symbol->size > 1 && symbol->type == 'T');
    CHECK(symbol->name == "work" && symbol->module.empty() && symbols.address_of("work") == work_);
    bool has_libc = false;
    symbols.for_each([&](const SymbolInfo& each) { has_libc |= each.module == "libc"; });
    CHECK(has_libc);
  }

  void fetch_arguments() {
    ProbeSpec spec = spec_at(SymbolLocation{"subject", "work"});
    spec.args = {
        {.source = Source::kRegister, .reg = Register::kDi},
        {.source = Source::kArgument, .number = 1, .store = Store::kValue, .size = 4},
        {.source = Source::kImmediate, .number = 0xf0, .size = 4, .bit_width = 2, .bit_offset = 3},
        {.source = Source::kSymbol, .text = "answer", .store = Store::kMemory, .count = 1},
        {.source = Source::kComm, .store = Store::kString},
        {.source = Source::kText, .text = "fixed", .store = Store::kString},
        {.source = Source::kArgument,
         .number = 2,
         .loads = {8},
         .store = Store::kString,
         .offset = 1},
        {.source = Source::kArgument, .number = 2, .store = Store::kStringArray, .count = 2},
    };
    CHECK(spec.args[0] == spec.args[0] && spec.args[0] != spec.args[1]);
    const ProbeId probe = enabled(spec);
    engine_->set_stack_capture(probe, true);
    const std::vector<Record> records = call(3);
    CHECK(records.size() == 3 && engine_->misses(probe) == 0);
    const Record& last = records.back();
    CHECK(last.cookie == this && last.global_address == work_);
    CHECK(last.task.pid == pid_ && last.task.name == "subject" && last.task.creator != pid_);
    CHECK(last.at<long>(0) == 2 && last.at<int>(8) == 2 && last.at<int>(12) == 2);
    CHECK(last.at<long>(16) == 42 && last.text_at(24) == "subject" && last.text_at(28) == "fixed");
    CHECK(last.text_at(32) == "here" && last.text_at(36) == "hello" && last.text_at(40) == "there");
    CHECK(last.stack.size() >= 2 && engine_->symbols().find(last.stack[1])->name == "main");

    const SiteStatus site = engine_->sites().at(0);
    CHECK(site.probe == probe && site.cookie == this && site.pid == pid_ && site.state == "armed");
    CHECK(site.address == last.address && site.symbol == "subject:work+0x0" && site.kind != "-");
    remote_work_ = site.address;

    engine_->disable(probe);
    CHECK(call(1).empty() && engine_->sites().at(0).state == "disabled");
    await([&](Engine::Done done) { engine_->unregister_async(probe, std::move(done)); });
  }

  void use_other_locations() {
    ProbeSpec by_address = spec_at(AddressLocation{work_.value});
    by_address.on_return = true;
    by_address.max_active = 4;
    by_address.args = {{.source = Source::kReturnValue}};

    const std::vector<MapEntry> map = read_memory_map(pid_);
    const MapEntry& code = *find_entry(map, remote_work_);
    struct stat file{};
    CHECK(stat(subject_, &file) == 0);
    const std::uint64_t offset = remote_work_ - code.range.begin + code.offset;
    ProbeSpec by_offset = spec_at(
        FileLocation{.file = {file.st_dev, file.st_ino}, .offset = offset, .counter_offset = 0});
    by_offset.args = {{.source = Source::kFileOffset, .number = offset}};

    const ProbeId probes[] = {enabled(by_address), enabled(by_offset)};
    const std::vector<Record> records = call(1);
    CHECK(records.size() == 2 && records[0].at<std::uint64_t>(0) == remote_work_.value);
    CHECK(records[1].at<long>(0) == 42 &&
          engine_->symbols().find(records[1].caller)->name == "main");
    CHECK(engine_->stats().probes == 2 && engine_->stats().armed_sites == 1);
    await([&](Engine::Done done) { engine_->unregister_batch(probes, std::move(done)); });
  }

  void detach() {
    await([&](Engine::Done done) { engine_->synchronize(std::move(done)); });
    const Stats stats = engine_->stats();
    CHECK(stats.targets == 1 && stats.probes == 0 && stats.armed_sites == 0 && stats.patches >= 2);
    CHECK(stats.grace_periods > 0 && stats.optimizer_runs > 0 && stats.pauses < 100);
    CHECK(stats.pending_reclaim + stats.draining_pools + stats.lost_events + stats.missed_events +
              stats.untraced_children + stats.dropped_targets + stats.stale_reads ==
          0);

    enabled(spec_at(SymbolLocation{"subject", "work"}));
    const std::string address = engine_->address();
    CHECK(aside([&] { return detach_process(address, pid_); }));
    CHECK(engine_->targets().empty() && call(1).empty());
    std::fclose(to_subject_);
    int status = -1;
    CHECK(waitpid(pid_, &status, 0) == pid_ && status == 0);
  }

 private:
  ProbeSpec spec_at(Location location) { return {.location = std::move(location), .cookie = this}; }

  void await(const std::function<void(Engine::Done)>& start) {
    bool done = false;
    start([&] { done = true; });
    loop_.run_until([&] { return done; });
  }

  /// Makes a blocking call on another thread, while the loop runs.
  Result<void> aside(const std::function<Result<void>()>& call) {
    Result<void> result;
    std::jthread thread;
    await([&](Engine::Done done) {
      thread = std::jthread([&, done] {
        result = call();
        loop_.post(done);
      });
    });
    if (!result) std::fprintf(stderr, "%s\n", result.error().message.c_str());
    return result;
  }

  ProbeId enabled(const ProbeSpec& spec) {
    const Result<ProbeId> probe = engine_->register_probe(spec);
    CHECK(probe);
    await([&](Engine::Done done) {
      const Engine::Enabled then = [done](std::vector<Result<void>> results) {
        CHECK(results.size() == 1 && results[0]);
        done();
      };
      engine_->enable({&*probe, 1}, then);
    });
    return *probe;
  }

  void start_subject() {
    int input[2];
    int output[2];
    CHECK(pipe(input) == 0 && pipe(output) == 0);
    pid_ = fork();
    if (pid_ == 0) {
      dup2(input[0], 0);
      dup2(output[1], 1);
      close(input[1]);
      execl(subject_, subject_, nullptr);
      _exit(127);
    }
    close(output[1]);
    to_subject_ = fdopen(input[1], "w");
    from_subject_ = fdopen(output[0], "r");
    hear();
  }

  void hear() {
    char line[16];
    CHECK(std::fgets(line, sizeof line, from_subject_));
  }

  std::vector<Record> call(int count) {
    dprintf(fileno(to_subject_), "%d\n", count);
    hear();
    engine_->flush();
    const std::lock_guard lock(recorder_.mutex);
    return std::exchange(recorder_.records, {});
  }

  const char* subject_;
  Loop loop_;
  Recorder recorder_;
  std::string notices_;
  std::unique_ptr<Engine> engine_;
  pid_t pid_ = 0;
  std::FILE* to_subject_ = nullptr;
  std::FILE* from_subject_ = nullptr;
  GlobalAddress work_;
  RemoteAddress remote_work_;
};

int main(int argc, char** argv) {
  CHECK(argc == 2);
  User user(argv[1]);
  user.use_settings();
  user.attach();
  user.use_symbols();
  user.fetch_arguments();
  user.use_other_locations();
  user.detach();
}
