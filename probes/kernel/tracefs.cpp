#include "probes/kernel/tracefs.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <csignal>
#include <filesystem>
#include <set>

// Debian 12's header passes a 0 for this function's enum, which C++ refuses. We never call it.
// NOLINTNEXTLINE(readability-identifier-naming)
#define tracefs_hist_command(instance, hist, command) tracefs_unused(instance, hist)
extern "C" {
#include <tracefs.h>
}
#undef tracefs_hist_command

#include "probes/base/task.h"
#include "probes/base/text.h"
#include "probes/hit.h"
#include "probes/kernel/lines.h"

namespace utracefs::probes::kernel {
namespace {

constexpr std::string_view kOwnerPrefix = "utracefs_";
constexpr std::uint32_t kTotalBufferKilobytes = 64 * 1024;

/// In clock ticks since the boot, given a process's `stat`.
std::uint64_t start_time_in(std::string_view stat) {
  constexpr int kFieldsAfterName = 20;
  stat.remove_prefix(stat.rfind(')') + 1);
  std::string_view word;
  for (int field = 0; field < kFieldsAfterName; ++field) word = take_word(stat);
  return number_in(word);
}

/// Whether a group or an instance has the name of a daemon that has ended.
bool has_dead_owner(std::string_view name) {
  if (!name.starts_with(kOwnerPrefix)) return false;
  name.remove_prefix(kOwnerPrefix.size());
  if (name.find_first_not_of("0123456789_") != std::string_view::npos) return false;
  const auto pid = static_cast<pid_t>(number_in(take_until(name, '_')));
  const std::uint64_t start = number_in(take_until(name, '_'));
  if (pid <= 0 || start == 0) return false;
  const std::string stat = read_task_file(pid, "stat");
  // /proc may hide the processes of other users.
  if (stat.empty()) return ::kill(pid, 0) != 0 && errno == ESRCH;
  return start_time_in(stat) != start || has_exited(pid);
}

/// The kernel's records have the pids and the times of its first namespaces.
Result<void> check_namespaces() {
  constexpr std::pair<const char*, ino_t> kFirst[] = {{"pid", 0xeffffffc}, {"time", 0xeffffffa}};
  for (const auto& [kind, inode] : kFirst) {
    struct stat status{};
    if (::stat(fmt::format("/proc/self/ns/{}", kind).c_str(), &status) == 0 &&
        status.st_ino != inode) {
      return Error{EPERM, fmt::format("--kernel needs the host's {} namespace", kind)};
    }
  }
  return {};
}

Result<std::string> find_tracefs() {
  const char* found = nullptr;
  if (tracefs_tracing_dir_is_mounted(false, &found) != 1 || found == nullptr) {
    return Error{ENOENT,
                 "--kernel needs the kernel's tracefs; as root, run `mount -t tracefs tracefs "
                 "/sys/kernel/tracing`"};
  }
  const std::string path = found;
  const auto may_write = [&](const char* file) {
    return ::faccessat(AT_FDCWD, (path + file).c_str(), W_OK, AT_EACCESS) == 0;
  };
  if (!may_write("/instances") ||
      ((!may_write("/kprobe_events") || !may_write("/dynamic_events")) && errno != ENOENT)) {
    return os_error(fmt::format("--kernel needs the right to write to {}, as root has", path));
  }
  if (struct statfs kind{}; ::statfs(found, &kind) != 0 || kind.f_type != TRACEFS_MAGIC) {
    return Error{ENODEV, fmt::format("--kernel needs the kernel's tracefs, and {} is not it; is "
                                     "this inside `utracefs enter`?",
                                     path)};
  }
  if (!may_write("/kprobe_events") || !may_write("/dynamic_events")) {
    return Error{ENOSYS, "--kernel needs a kernel with kprobes (CONFIG_KPROBE_EVENTS)"};
  }
  return path;
}

}  // namespace

void Directory::Free::operator()(tracefs_instance* instance) const {
  tracefs_instance_free(instance);
}

Result<UniqueFd> Directory::open(const std::string& file, int flags) const {
  UniqueFd fd(tracefs_instance_file_open(instance_.get(), file.c_str(), flags | O_CLOEXEC));
  if (!fd) return os_error("the kernel's " + file);
  return fd;
}

Result<std::string> Directory::read(const std::string& file) const {
  char* const text = tracefs_instance_file_read(instance_.get(), file.c_str(), nullptr);
  if (text != nullptr) return std::string(std::unique_ptr<char, void (*)(void*)>(text, free).get());
  // The library tells an empty file from a missing one in no other way.
  UTRACEFS_TRY(open(file, O_RDONLY));
  return std::string();
}

Result<void> Directory::write(const std::string& file, std::string_view text) const {
  const Result<UniqueFd> fd = open(file, O_WRONLY | O_APPEND);
  UTRACEFS_TRY(fd);
  if (::write(fd->get(), text.data(), text.size()) < 0) return os_error("the kernel's " + file);
  return {};
}

bool Directory::remove() const { return tracefs_instance_destroy(instance_.get()) == 0; }

Tracefs::Tracefs(Directory top, std::string path, std::string owner)
    : top_(std::move(top)), path_(std::move(path)), owner_(std::move(owner)) {}

Result<std::unique_ptr<Tracefs>> Tracefs::open() {
  const Result<std::string> path = find_tracefs();
  UTRACEFS_TRY(path);
  UTRACEFS_TRY(check_namespaces());
  tracefs_set_loglevel(TEP_LOG_NONE);
  tracefs_instance* const top = tracefs_instance_alloc(path->c_str(), nullptr);
  if (top == nullptr) return os_error(*path);
  std::unique_ptr<Tracefs> tracefs(
      new Tracefs(Directory(top), *path,
                  fmt::format("{}{}_{}", kOwnerPrefix, ::getpid(),
                              start_time_in(read_task_file(::getpid(), "stat")))));
  tracefs->clear(has_dead_owner);
  return tracefs;
}

Tracefs::~Tracefs() {
  clear(
      [this](const std::string& name) { return name == owner_ || name.starts_with(owner_ + '_'); });
}

template <typename Predicate>
void Tracefs::clear(Predicate is_to_go) const {
  std::error_code ignored;
  std::vector<std::filesystem::path> instances;
  for (const auto& entry : std::filesystem::directory_iterator(path_ + "/instances", ignored)) {
    if (is_to_go(entry.path().filename().string())) instances.push_back(entry.path());
  }
  for (const auto& instance : instances) ::rmdir(instance.c_str());
  std::set<std::string> done;
  for (const EventName& event : dynamic_events()) {
    // One that someone else keeps busy is left for a later mount.
    if (done.insert(event.path()).second && is_to_go(event.group)) (void)undefine(event);
  }
}

std::string Tracefs::event_name(std::uint64_t serial) {
  return fmt::format("u{}_{}", ::getpid(), serial);
}

Result<Directory> Tracefs::make_instance(std::uint32_t serial) const {
  tracefs_instance* const made =
      tracefs_instance_create(fmt::format("{}_{}", owner_, serial).c_str());
  if (made == nullptr) return os_error("cannot make an instance in " + path_);
  Directory instance(made);
  const auto set_up = [&]() -> Result<void> {
    UTRACEFS_TRY(instance.write("trace_clock", "mono"));
    UTRACEFS_TRY(instance.write("options/overwrite", "1"));
    // With little memory it keeps the usual size, and any loss is counted.
    (void)instance.write("buffer_size_kb", std::to_string(std::clamp(
                                               kTotalBufferKilobytes / cpu_count(), 1024U, 4096U)));
    UTRACEFS_TRY(instance.write("options/event-fork", "1"));
    return instance.write("set_event_notrace_pid",
                          fmt::format("{}\n", fmt::join(list_threads(::getpid()), " ")));
  };
  if (const Result<void> ready = set_up(); !ready) {
    instance.remove();
    return ready.error();
  }
  return instance;
}

Error logged_refusal(std::string_view log, std::string_view command, int code) {
  constexpr std::string_view kBeforeCommand = "\n  Command: ";
  constexpr std::string_view kBeforeMessage = "error: ";
  // The kernel may have rewritten the arguments, but the event's name is used only once.
  const std::size_t at =
      log.rfind(fmt::format("{}{} ", kBeforeCommand, command.substr(0, command.find(' '))));
  const std::size_t message = at == log.npos ? at : log.rfind(kBeforeMessage, at);
  if (message == log.npos) return os_error("The kernel refused it", code);

  Error error = {code, std::string(log.substr(0, at).substr(message + kBeforeMessage.size()))};
  log.remove_prefix(at + 1);
  const std::string_view line = take_until(log, '\n');
  const std::string_view before_caret = line.substr(0, take_until(log, '\n').find('^'));
  constexpr int kSpacesBeforeLocation = 4;
  error.column =
      std::max(0, static_cast<int>(std::ranges::count(before_caret, ' ')) - kSpacesBeforeLocation);
  return error;
}

Result<void> Tracefs::define(const std::string& command) const {
  const Result<void> written = top_.write("dynamic_events", command);
  if (written) return {};
  const Result<std::string> log = top_.read("error_log");
  return logged_refusal(log ? *log : "", command, written.error().code);
}

Result<void> Tracefs::undefine(const EventName& event) const {
  return top_.write("dynamic_events", "-:" + event.path());
}

std::vector<EventName> Tracefs::dynamic_events() const {
  std::vector<EventName> events;
  const Result<std::string> text = top_.read("dynamic_events");
  for (std::string_view rest = text ? *text : std::string_view(); !rest.empty();) {
    std::string_view line = take_until(rest, '\n');
    std::string_view name = line.substr(0, line.find_first_of(" \t"));
    const bool is_user_event = take_until(name, ':') == "u";
    const std::string_view group = is_user_event ? "user_events" : take_until(name, '/');
    events.push_back({std::string(group), std::string(name)});
  }
  return events;
}

Result<std::vector<EventName>> Tracefs::static_events() const {
  const Result<std::string> text = top_.read("available_events");
  UTRACEFS_TRY(text);
  std::set<std::string> dynamic;
  for (const EventName& event : dynamic_events()) dynamic.insert(event.path());
  std::vector<EventName> events;
  for (std::string_view rest = *text; !rest.empty();) {
    std::string_view name = take_until(rest, '\n');
    const std::string_view group = take_until(name, ':');
    EventName event = {std::string(group), std::string(name)};
    if (!dynamic.contains(event.path()) && !group.starts_with(kOwnerPrefix)) {
      events.push_back(std::move(event));
    }
  }
  return events;
}

std::unordered_map<std::string, std::uint64_t> Tracefs::misses() const {
  std::unordered_map<std::string, std::uint64_t> misses;
  const Result<std::string> text = top_.read("kprobe_profile");
  for (std::string_view rest = text ? *text : std::string_view(); !rest.empty();) {
    std::string_view line = take_until(rest, '\n');
    const std::string_view name = take_word(line);
    take_word(line);
    if (const std::uint64_t count = number_in(take_word(line))) misses.emplace(name, count);
  }
  return misses;
}

}  // namespace utracefs::probes::kernel
