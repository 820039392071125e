#pragma once

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <memory>
#include <string>
#include <string_view>

#include "fs/model/model.h"
#include "fs/output/trace_reader.h"
#include "fs/synthetic/synthetic_definition.h"
#include "fs/trigger/trigger_list.h"
#include "tests/unit/sample_event.h"

namespace utracefs::fs::sample {

/// A Model with no engine, mount or thread. Hits and actions wait in one queue until drain().
///
/// It has `app/begin` and `app/end`, in the sample's format, and the synthetic event `made`.
class Bench final : private HitSource {
 public:
  Bench() {
    define("begin");
    define("end");
    if (!define_synthetic("made u64 size; char name[]")) std::abort();
  }
  Bench(const Bench&) = delete;
  Bench& operator=(const Bench&) = delete;
  ~Bench() = default;

  Model& model() { return model_; }
  Instance& top() { return model_.top(); }

  void define(const std::string& name) {
    if (!model_.registry().add(std::make_shared<SampleEvent>(name),
                               std::make_unique<SampleDefinition>()))
      std::abort();
  }
  Result<void> define_synthetic(std::string_view line) {
    return define_synthetic_event(model_.registry(), top().error_log(), line);
  }
  /// Returns false if the event is busy.
  bool remove(std::string_view name) {
    return !model_.remove(std::vector(event(name).definitions())).empty();
  }

  Event& event(std::string_view name) {
    Event* own = model_.registry().find("app", name);
    return own != nullptr ? *own : *model_.registry().find("synthetic", name);
  }
  EventFile& file(std::string_view name) { return top().file(event(name)); }

  void enable(std::string_view name, bool on) {
    file(name).set_enabled(on);
    model_.publish_changes();
  }

  /// As a write to `trigger`. Returns the errno.
  int trigger(EventFile& where, std::string_view text) {
    return settled([&] {
      const Result<TriggerChange> change = TriggerList::of(where, catalog_).run(text);
      return change ? 0 : change.error().code;
    });
  }
  int trigger(std::string_view name, std::string_view text) { return trigger(file(name), text); }
  void truncate_triggers(std::string_view name) {
    settled([&] { list(name).truncate(); });
  }
  std::string triggers(std::string_view name) {
    return settled([&] { return list(name).triggers_text(); });
  }
  std::string hist(std::string_view name) {
    return hist_text(settled([&] { return list(name).reports(); }), SymbolPrinter(symbols_));
  }

  /// Drops every trigger, as removing an instance does.
  void reset() {
    settled([&] { top().drop_hooks(); });
    top().error_log().clear();
  }

  /// The hit waits for drain().
  void hit(std::string_view name, Item item, std::uint64_t time = 0) {
    queue_.emplace_back([this, hit = event(name).shared_from_this(), item = std::move(item), time] {
      const DrainLock::Guard guard(model_.lock());
      Record record = item.record(time);
      std::vector<std::uint8_t> bytes(record.bytes.begin(), record.bytes.end());
      store_unaligned(bytes.data(), hit->id());
      record.bytes = bytes;
      record.cpu = 0;
      for (EventFile* receiver : hit->receivers()) receiver->submit(record);
    });
  }

  void drain(std::size_t most = SIZE_MAX) {
    for (; most > 0 && !queue_.empty(); --most, queue_.pop_front()) queue_.front()();
  }
  std::size_t waiting() const { return queue_.size(); }

  /// Calls `change` as a file does that waits for the drain, and publishes what it changes.
  template <typename Change>
  std::invoke_result_t<Change> settled(Change change) {
    drain();
    const std::unique_ptr<Model, void (*)(Model*)> publish(
        &model_, [](Model* model) { model->publish_changes(); });
    const DrainLock::Guard guard(model_.lock());
    return change();
  }

  /// What the records in the buffer print as, each followed by a space. It does not drain.
  std::string records() {
    const DrainLock::Guard guard(model_.lock());
    top().set_option(&Options::context_info, false);
    TraceReader reader({top(), kAllCpus, false});
    constexpr std::size_t kHeader = 16;
    constexpr std::size_t kAll = 1 << 20;
    while (!reader.advance(kHeader, kAll)) continue;
    std::string text(reader.text_at(kHeader, kAll));
    std::ranges::replace(text, '\n', ' ');
    return text;
  }

 private:
  struct SampleEvent final : Event {
    explicit SampleEvent(const std::string& name)
        : Event(Kind::kKprobe, "app", name, sample::format()) {}
    void print(const Record& record, SymbolPrinter& /*symbols*/, std::string& out) const override {
      out.append(record.string(*format().find("name"))).append("\n");
    }
  };

  struct SampleDefinition final : Definition {
    std::string text() const override { return event().name(); }
  };

  void in_hit_order(std::function<void()> action) override { queue_.push_back(std::move(action)); }
  const probes::SymbolMap& symbols() const override { return symbols_; }
  TriggerList& list(std::string_view name) { return TriggerList::of(file(name), catalog_); }

  Symbols symbols_;
  HistCatalog catalog_;
  Model model_{*this, 2};
  std::deque<std::function<void()>> queue_;
};

}  // namespace utracefs::fs::sample
