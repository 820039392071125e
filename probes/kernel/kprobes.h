#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>

#include "probes/kernel/backend.h"
#include "probes/kernel/enabling.h"

namespace utracefs::probes::kernel {

/// The probes that are in the kernel itself, and the uses of its static events. Calls about a probe
/// that is not one of them do nothing. Belongs to the strand.
class Kprobes {
 public:
  explicit Kprobes(Backend& backend) : backend_(backend) {}

  /// Has the kernel check the probe, and give its open types. If add() comes soon, it takes over
  /// the event that this has made.
  void consult(ProbeSpec spec, std::function<void(Result<ProbeSpec>)> done);
  Result<void> add(ProbeId id, const ProbeSpec& spec);
  void add_static(ProbeId id, EventName name, RecordListener& listener);
  void enable(std::span<const ProbeId> ids, const std::shared_ptr<Enabling>& enabling);
  void disable(ProbeId id);
  void remove(ProbeId id);
  /// Retires the events from consult() that add() has not taken.
  void drop_spares();

  bool has(ProbeId id) const { return probes_.contains(id); }
  /// Asks the kernel for what misses() is to say.
  void count_misses(Engine::Done done);
  std::uint64_t misses(ProbeId id) const;
  void describe(std::vector<SiteStatus>& lines);
  void add_stats(Stats& stats) const;

 private:
  /// A definition without its event's name.
  struct Text {
    std::string verb;
    std::string rest;

    friend auto operator<=>(const Text&, const Text&) = default;
  };
  struct Probe {
    std::shared_ptr<Event> event;  ///< A static one's is null until it is first enabled.
    EventName static_name;
    std::string place;
    void* cookie = nullptr;
    RecordListener* listener = nullptr;
    DataShape shape;
    std::shared_ptr<Outlet> outlet;  ///< While it is enabled.
    bool was_enabled = false;
    std::uint64_t misses = 0;
  };

  static Result<Text> text_of(const ProbeSpec& spec);
  std::shared_ptr<Event> make_event(const Text& text);
  Result<ProbeSpec> take_types(ProbeSpec spec, const Event& event);

  Backend& backend_;
  std::map<ProbeId, Probe> probes_;
  std::multimap<Text, std::shared_ptr<Event>> spares_;
  std::size_t kprobes_ = 0;
  std::size_t may_have_missed_ = 0;  ///< How many of those have been enabled.
  std::uint64_t all_misses_ = 0;
};

}  // namespace utracefs::probes::kernel
