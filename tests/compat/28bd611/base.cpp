// Uses everything in the release's probes/base/*.h.
#include <fcntl.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "check.h"
#include "probes/base/address.h"
#include "probes/base/loop.h"
#include "probes/base/memory_map.h"
#include "probes/base/progress_line.h"
#include "probes/base/rcu.h"
#include "probes/base/remote_memory.h"
#include "probes/base/result.h"
#include "probes/base/task.h"
#include "probes/base/text.h"
#include "probes/base/unique_fd.h"

using namespace utracefs;
using namespace utracefs::probes;
using namespace std::chrono_literals;

struct Pipe {
  Pipe() {
    int ends[2];
    CHECK(pipe(ends) == 0);
    reader.reset(ends[0]);
    writer = UniqueFd(ends[1]);
  }
  UniqueFd reader;
  UniqueFd writer;
};

RemoteAddress address_of(const void* object) { return {reinterpret_cast<std::uint64_t>(object)}; }

void use_addresses() {
  const Range<ImageAddress> range{ImageAddress{16}, ImageAddress{16} + 8};
  CHECK(range.size() == 8 && range.contains(range.end - 1) && !range.contains(range.end));
  CHECK(range.overlaps(range) && range == range && range.end - range.begin == 8);
  CHECK(GlobalAddress{1} < GlobalAddress{2} && FileId{.device = 1, .inode = 2} < FileId{1, 3});
}

Result<void> pass_on(const Result<int>& result) {
  UTRACEFS_TRY(result);
  return {};
}

void use_results() {
  const Error error{ENOENT, "text", Cause::kTryAgain, 3};
  CHECK(pass_on(1) && pass_on(error).error().column == 3);
  CHECK(Error{}.code == EINVAL && Error{}.cause == Cause::kOther && Error{}.message.empty());
  CHECK(os_error("it", ENOENT).message == "it: No such file or directory");
  errno = EPERM;
  CHECK(os_error("it").code == EPERM);
  Result<std::string, int> text = std::string("abc");
  CHECK(text->size() == 3 && *text == "abc" && *std::move(text) == "abc");
  CHECK(Result<void, int>(7).error() == 7);
  for (const Cause cause : {Cause::kNoTargets, Cause::kUnknownSymbol, Cause::kAmbiguousSymbol,
                            Cause::kUnknownDataSymbol, Cause::kNotInstructionBoundary,
                            Cause::kNotFunctionEntry, Cause::kUnsafeSite}) {
    CHECK(cause != Cause::kOther);
  }
}

void use_text() {
  CHECK(printable("a\n") == "a\\x0a" && base_name("/a/b") == "b");
  CHECK(status_field("A:\t1\nB:\ttwo\n", "B") == "two");
  CHECK(*read_file("/proc/self/comm") == "base\n" && read_file("/absent").error().code == ENOENT);
  UniqueFd file(open("/proc/self/comm", O_RDONLY));
  CHECK(file && *read_file(file.get()) == "base\n");
  CHECK(close(file.release()) == 0 && !file);
}

void use_tasks_and_maps() {
  const pid_t self = getpid();
  CHECK(list_threads(self).at(0) == self && !has_exited(self));
  CHECK(*read_file(task_path(self, "comm")) == read_task_file(self, "comm"));
  CHECK(numeric_field("A:\t1\nMask:\t10\n", "Mask") == 10);
  CHECK(numeric_field("A:\t1\nMask:\t10\n", "Mask", 16) == 16);
  CHECK(seccomp_filters("A:\t1\nSeccomp:\t2\nSeccomp_filters:\t3\n") == 3);
  const std::string stat = read_task_file(self, "stat");
  CHECK(state_letter(stat) == 'R' && last_processor(stat) >= 0);
  CHECK(is_in_foreground("7 (a) S 1 7 7 34816 7 0") && !is_in_foreground("7 (a) S 1 7 7 0 -1 0"));

  const std::vector<MapEntry> map = read_memory_map(self);
  const MapEntry* code = find_entry(map, address_of(reinterpret_cast<void*>(&use_text)));
  CHECK(code != nullptr && is_executable_of(self, *code));
  const MapEntry entry = parse_memory_map("1000-3000 r-xs 00002000 00:01 9 /a (deleted)\n").at(0);
  CHECK(entry.range.size() == 0x2000 && entry.offset == 0x2000 && entry.file.inode == 9);
  CHECK(entry.readable && !entry.writable && entry.executable && entry.shared && entry.deleted);
  CHECK(entry.path == "/a");
}

void use_remote_memory() {
  static char text[8] = "abcdefg";
  const auto memory = RemoteMemory::open(getpid());
  CHECK(memory && memory->store(address_of(text), 'x'));
  CHECK(*memory->load<char>(address_of(text)) == 'x');
  const RemoteMemory other(UniqueFd(open("/proc/self/mem", O_RDWR)));
  std::uint8_t bytes[2] = {};
  CHECK(other.read(address_of(text), bytes) && other.write(address_of(text + 2), bytes));
  CHECK(other.load_string(address_of(text), 5) == "xbxbe" && !other.load<int>(RemoteAddress{8}));
}

void use_rcu() {
  std::atomic<int> freed = 0;
  struct Counted {
    ~Counted() { ++*count; }
    std::atomic<int>* count;
  };
  rcu::Pointer<Counted> pointer;
  pointer.publish(std::unique_ptr<Counted>(new Counted{&freed}));
  {
    const rcu::ReadSection section;
    CHECK(pointer.get() != nullptr);
    pointer.publish(nullptr);
    rcu::retire(std::unique_ptr<Counted>(new Counted{&freed}));
    rcu::defer([&] { ++freed; });
    CHECK(freed == 0);
  }
  rcu::barrier();
  CHECK(freed == 3);
}

void use_the_loop() {
  Loop loop;
  std::string log;
  const auto await = [&](char step) { loop.run_until([&] { return log.ends_with(step); }); };

  const Loop::Task task = [&] { log += 'p'; };
  std::thread([&] { loop.post(task); }).join();
  await('p');
  std::thread::id worker;
  loop.offload([&] { worker = std::this_thread::get_id(); }, [&] { log += 'o'; });
  await('o');
  CHECK(worker != std::thread::id() && worker != std::this_thread::get_id());

  Timer cancelled(loop);
  cancelled.start(0ms, [&] { log += '!'; });
  cancelled.cancel();
  Timer timer(loop);
  timer.start(0ms, [&] { log += '!'; });
  timer.start(1ms, [&] { log += 't'; });
  CHECK(timer.pending() && !cancelled.pending());
  await('t');
  CHECK(!timer.pending());

  const Pipe pipe;
  std::unique_ptr<ReadWatch> watch;
  watch = std::make_unique<ReadWatch>(loop, pipe.reader.get(), [&] {
    log += 'r';
    watch.reset();
  });
  CHECK(write(pipe.writer.get(), "x", 1) == 1);
  await('r');

  const SignalWatch signals(loop, {SIGUSR1, SIGUSR2}, [&](int number) {
    log += number == SIGUSR2 ? 's' : '!';
    loop.stop();
  });
  const WaiterProgress progress(loop, getpid(), "waiting");
  raise(SIGUSR2);
  loop.run();
  CHECK(log == "potrs");
}

void use_progress_lines() {
  Pipe pipe;
  ProgressLine(std::move(pipe.writer), "busy").count_second();
  char text[64] = {};
  CHECK(read(pipe.reader.get(), text, sizeof text - 1) > 0);
  CHECK(std::string_view(text).find("busy (1 s)") != std::string_view::npos);
}

int main() {
  use_addresses();
  use_results();
  use_text();
  use_tasks_and_maps();
  use_remote_memory();
  use_rcu();
  use_the_loop();
  use_progress_lines();
}
