#include "fs/calls/cpu_sampler.h"

#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <utility>

#include "probes/base/task.h"
#include "probes/base/unique_fd.h"

namespace utracefs::fs {
namespace {

UniqueFd open_cpu_clock(pid_t tid, std::uint64_t period) {
  perf_event_attr attributes{};
  attributes.size = sizeof attributes;
  attributes.type = PERF_TYPE_SOFTWARE;
  attributes.config = PERF_COUNT_SW_TASK_CLOCK;
  attributes.sample_period = period;
  attributes.sample_type = PERF_SAMPLE_IP;
  attributes.exclude_kernel = 1;
  attributes.exclude_hv = 1;
  return UniqueFd(static_cast<int>(
      ::syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC)));
}

}  // namespace

/// One thread's clock, and the ring in which the kernel leaves its samples.
class CpuSampler::Event {
 public:
  Event(pid_t pid, pid_t tid, std::uint64_t period)
      : pid_(pid), tid_(tid), clock_(open_cpu_clock(tid, period)) {
    if (clock_)
      ring_ = ::mmap(nullptr, size(), PROT_READ | PROT_WRITE, MAP_SHARED, clock_.get(), 0);
  }
  ~Event() {
    if (is_open()) ::munmap(ring_, size());
  }
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;

  bool is_open() const { return ring_ != MAP_FAILED; }

  Thread take() {
    Thread thread{pid_, tid_, 0, {}};
    std::uint64_t now = 0;
    if (::read(clock_.get(), &now, sizeof now) == sizeof now)
      thread.cpu_time = now - std::exchange(cpu_time_, now);

    auto& page = *static_cast<perf_event_mmap_page*>(ring_);
    const auto word_at = [&](std::uint64_t position) {
      return static_cast<const char*>(ring_) + page.data_offset + position % page.data_size;
    };
    const std::uint64_t head = std::atomic_ref(page.data_head).load(std::memory_order_acquire);
    for (std::uint64_t tail = page.data_tail; tail < head;) {
      const auto& header = *reinterpret_cast<const perf_event_header*>(word_at(tail));
      if (header.type == PERF_RECORD_SAMPLE) {
        thread.addresses.push_back(
            *reinterpret_cast<const std::uint64_t*>(word_at(tail + sizeof header)));
      }
      tail += header.size;
    }
    std::atomic_ref(page.data_tail).store(head, std::memory_order_release);
    return thread;
  }

 private:
  /// The header's page, and room for half a second of samples at kMaxRate.
  static std::size_t size() { return 5 * static_cast<std::size_t>(::getpagesize()); }

  pid_t pid_;
  pid_t tid_;
  UniqueFd clock_;
  void* ring_ = MAP_FAILED;
  std::uint64_t cpu_time_ = 0;
};

Result<void> CpuSampler::check() {
  constexpr std::uint64_t kSecond = 1'000'000'000;
  if (open_cpu_clock(0, kSecond)) return {};
  Error error = os_error("perf_event_open");
  if (error.code == EACCES)
    error.message += "; it needs kernel.perf_event_paranoid to be 2 or less";
  return error;
}

CpuSampler::CpuSampler(std::uint32_t rate) : period_(1'000'000'000 / rate) {}
CpuSampler::~CpuSampler() = default;

CpuSampler::Harvest CpuSampler::turn(const std::vector<pid_t>& processes) {
  Harvest harvest{period_, {}, 0};
  for (const auto& [tid, event] : events_) {
    if (Thread thread = event->take(); thread.cpu_time != 0 || !thread.addresses.empty())
      harvest.threads.push_back(std::move(thread));
  }
  std::map<pid_t, std::unique_ptr<Event>> kept;
  std::vector<std::pair<pid_t, pid_t>> fresh;
  for (const pid_t pid : processes) {
    for (const pid_t tid : probes::list_threads(pid)) {
      if (events_.contains(tid)) {
        kept.insert(events_.extract(tid));
      } else {
        fresh.emplace_back(pid, tid);
      }
    }
  }
  events_ = std::move(kept);
  for (const auto& [pid, tid] : fresh) {
    auto event =
        events_.size() < kMaxThreads ? std::make_unique<Event>(pid, tid, period_) : nullptr;
    if (event && event->is_open()) {
      events_.emplace(tid, std::move(event));
    } else if (!probes::has_exited(tid)) {
      ++harvest.unsampled_threads;
    }
  }
  return harvest;
}

}  // namespace utracefs::fs
