#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "probes/kernel/cpu_reader.h"
#include "probes/kernel/dispatcher.h"
#include "probes/kernel/forwarding_engine.h"
#include "probes/kernel/handover.h"

namespace utracefs::probes::kernel {

/// Stands between the drain and its consumer, and puts the kernel's records among the agent's hits,
/// in time order. It has no thread: it works when the drain calls it.
class Timeline final : public ForwardingConsumer {
 public:
  using Readers = std::vector<std::unique_ptr<CpuReader>>;

  /// All must outlive it.
  Timeline(HitConsumer& consumer, Tasks& tasks)
      : ForwardingConsumer(consumer), dispatcher_(consumer, tasks) {}

  // For the drain.
  void on_hits(std::span<const Hit> hits) override;
  /// Delivers the kernel's records up to `time`, which has passed.
  void advance(std::uint64_t time);

  // For any thread. Each holds for the records that are made after the call.
  /// The records of this type are that event's.
  void route(std::uint16_t type, std::shared_ptr<Event> event);
  void connect(std::shared_ptr<Event> event, std::shared_ptr<const Outlet> outlet);
  /// Reads another instance. Unless that is the first, a Handover begins.
  void add_instance(Readers readers);
  /// Sets one of the handover's times to the present.
  void reach(std::uint64_t Handover::* moment);
  /// Gives up the handover, before its cut, and the newer instance with it.
  void cancel_handover();
  /// Whether only one instance's files are still open.
  bool has_one_instance() const { return instances_ == 1; }

  std::uint64_t lost() const { return dispatcher_.lost(); }

 private:
  struct Stream {
    std::unique_ptr<CpuReader> reader;
    bool is_old = false;
  };

  void post(std::function<void(std::uint64_t time)> change);
  void poll();
  bool has_record_by(std::uint64_t time) const {
    return !ready_.empty() && ready_.front()->reader->time() <= time;
  }
  void deliver_until(std::uint64_t time);
  void deliver(const Stream& stream);
  void pass_on(std::span<const Hit> hits);
  void close_instance(bool old);
  void find_ready_streams();

  Dispatcher dispatcher_;
  std::mutex changes_mutex_;
  std::vector<std::function<void()>> changes_;  ///< Under `changes_mutex_`.
  std::atomic<int> instances_ = 0;

  std::vector<Stream> streams_;
  std::vector<Stream*> ready_;  ///< A heap of those that have a record.
  std::unordered_map<std::uint16_t, std::shared_ptr<Event>> routes_;
  std::optional<Handover> handover_;
  std::uint64_t polled_ = 0;     ///< The streams have all records up to this time.
  std::uint64_t passed_ = 0;     ///< Those up to this time have been delivered.
  std::uint64_t last_time_ = 0;  ///< Of the latest delivery.
};

}  // namespace utracefs::probes::kernel
