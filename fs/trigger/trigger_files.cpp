#include "fs/trigger/trigger_files.h"

#include <utility>

#include "fs/filter/event_filter.h"
#include "fs/text/scan.h"
#include "fs/tree/text_file.h"
#include "fs/trigger/trigger_list.h"

namespace utracefs::fs {
namespace {

class TriggerFile final : public TextFile {
 public:
  TriggerFile(EventFile& file, std::shared_ptr<HistCatalog> catalog)
      : file_(file), catalog_(std::move(catalog)) {}

  Result<std::string> read() override {
    const TriggerList* list = TriggerList::find(file_);
    const std::string text = list == nullptr ? "" : list->triggers_text();
    return text.empty() ? "# Available triggers:\n#" + trigger_names() + '\n' : text;
  }

  void truncate(Done done) override {
    if (TriggerList* list = TriggerList::find(file_)) list->truncate();
    file_.instance().tracer().apply(std::move(done));
  }

  void write(std::string_view written, Done done) override {
    TriggerList& list = TriggerList::of(file_, catalog_);
    const auto text = query_text(written);
    const Result<TriggerChange> change = text ? list.run(*text) : text.error();
    if (!change) {
      done(change.error());
    } else if (*change == TriggerChange::kAdded) {
      arm_or_undo(list, *text, std::move(done));
    } else {
      file_.instance().tracer().apply(std::move(done));
    }
  }

 private:
  /// A trigger whose probes cannot be armed would never fire, so it is taken out again.
  void arm_or_undo(const TriggerList& list, std::string_view text, Done done) {
    Tracer& tracer = file_.instance().tracer();
    tracer.apply([&tracer, weak = list.weak(), undo = '!' + std::string(trim_front(text)),
                  done = std::move(done)](const Result<void>& armed) {
      const auto survivor = weak.lock();
      if (armed || !survivor || !(*survivor)->run(undo)) {
        done(armed);
        return;
      }
      tracer.apply([done, armed](const Result<void>&) { done(armed); });
    });
  }

  EventFile& file_;
  std::shared_ptr<HistCatalog> catalog_;
};

class HistFile final : public ReadOnlyFile {
 public:
  explicit HistFile(EventFile& file) : file_(file) {}

  Result<std::string> read() override {
    TriggerList* list = TriggerList::find(file_);
    return list == nullptr ? "" : list->histograms_text();
  }

 private:
  EventFile& file_;
};

/// Of the built-in events, only the writes to `trace_marker` pass through triggers.
bool takes_triggers(const Event& event) {
  return event.kind() != Event::Kind::kBuiltin || event.name() == "print";
}

/// Tools and Linux's selftests look for some of these spellings.
constexpr std::string_view kTriggerHelp = R"(
Triggers: events/<group>/<event>/trigger
  [!]traceon|traceoff|snapshot|stacktrace[:count] [if <filter>]
  [!]enable_event|disable_event|enable_hist|disable_hist:<group>:<event>[:count] [if <filter>]
  [!]hist:keys=<field1[,field2,...]>[:values=<field1[,field2,...]>][:sort=<field1[,field2]>]
      [:<var1>=<field|var_ref|numeric_literal>[,<var2>=...]][:size=#entries][:name=histname1]
      [:pause][:continue][:clear][:nohitcount][:<handler>.<action>] [if <filter>]
  A key can be any field, or the special string 'common_stacktrace'.
  Modifiers: .hex .sym .sym-offset .execname .syscall .log2 .buckets=size .usecs .percent .graph
  Handlers: onmatch(matching.event) onmax(var) onchange(var)
  Actions: trace(<synthetic_event>,param list) save(field,...) snapshot()
)";

}  // namespace

void add_trigger_files(Layout& layout) {
  layout.event.add("trigger", [catalog = std::make_shared<HistCatalog>()](EventFile& file) {
    return takes_triggers(file.event()) ? std::make_unique<TriggerFile>(file, catalog) : nullptr;
  });
  layout.event.add("hist", [](EventFile& file) {
    return takes_triggers(file.event()) ? std::make_unique<HistFile>(file) : nullptr;
  });
  layout.readme += kTriggerHelp;
}

}  // namespace utracefs::fs
