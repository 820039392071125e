#pragma once

#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>

#include "fs/core/tracer.h"
#include "fs/synthetic/synthetic_files.h"
#include "fs/trigger/trigger_list.h"
#include "tests/unit/sample_event.h"

namespace utracefs::fs::sample {

/// A Tracer without a mount or a target, whose events are fed by hand.
///
/// It has `app/begin` and `app/end`, in the sample's format, and the synthetic event `made`.
class Queries {
 public:
  Queries() {
    for (const char* name : {"begin", "end"}) {
      check(tracer_->registry().add(std::make_shared<SampleEvent>(name),
                                    std::make_unique<SampleDefinition>()));
    }
    check(define_synthetic_event(*tracer_, "made u64 size; char name[]"));
  }

  Tracer& tracer() { return *tracer_; }

  EventFile& file(std::string_view event) {
    const Registry& registry = tracer_->registry();
    Event* own = registry.find("app", event);
    return tracer_->top().file(own != nullptr ? *own : *registry.find("synthetic", event));
  }

  TriggerList& triggers(std::string_view event) { return TriggerList::of(file(event), catalog_); }

  void hit(std::string_view event, const Item& item, std::uint64_t time = 0) {
    const Tracer::Lock lock(*tracer_);
    Record record = item.record(time);
    record.cpu = 0;
    file(event).submit(record);
  }

  /// Drops every trigger, as removing an instance does.
  void reset() {
    const Tracer::Lock lock(*tracer_);
    tracer_->top().drop_hooks();
    tracer_->top().error_log().clear();
  }

 private:
  struct SampleEvent final : Event {
    explicit SampleEvent(const char* name) : Event(Kind::kKprobe, "app", name, sample::format()) {}
    void print(const Record& record, SymbolPrinter& /*symbols*/, std::string& out) const override {
      out.append(record.string(*format().find("name"))).append("\n");
    }
  };

  struct SampleDefinition final : Definition {
    std::string text() const override { return event().name(); }
  };

  static void check(const Result<void>& result) {
    if (!result) std::abort();
  }

  Loop loop_;
  std::unique_ptr<Tracer> tracer_ = *Tracer::create(loop_);
  std::shared_ptr<HistCatalog> catalog_ = std::make_shared<HistCatalog>();
};

}  // namespace utracefs::fs::sample
