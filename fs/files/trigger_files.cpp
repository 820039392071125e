#include <utility>

#include "fs/files/catalog.h"
#include "fs/files/settled_file.h"
#include "fs/filter/event_filter.h"
#include "fs/text/scan.h"
#include "fs/trigger/trigger_list.h"

namespace utracefs::fs {
namespace {

/// What `trigger` and `hist` share.
class QueryFile : public TextFile {
 public:
  QueryFile(EventFile& file, HistCatalog& catalog, Arming& arming, DrainAccess& drain)
      : file_(file), catalog_(catalog), arming_(arming), drain_(drain) {}

 protected:
  /// As DrainAccess::settle, with the counts of lost hits up to date.
  Job<Result<DrainLock::Guard>> settle(Request& request) {
    UTRACEFS_JOB_TRY(co_await drain_.catch_up(request));
    for (const EventFile* source : catalog_.sources_of(file_))
      arming_.count_misses(source->event());
    co_return co_await drain_.lock(request);
  }

  EventFile& file_;
  HistCatalog& catalog_;
  Arming& arming_;
  DrainAccess& drain_;
};

class TriggerFile final : public QueryFile {
 public:
  using QueryFile::QueryFile;

  Job<Result<std::string>> read(Request& request) override {
    return read_settled(request, drain_, [this] {
      const TriggerList* list = TriggerList::find(file_);
      const std::string text = list == nullptr ? "" : list->triggers_text();
      return text.empty() ? "# Available triggers:\n#" + trigger_names() + '\n' : text;
    });
  }

  Job<Result<void>> truncate(Request& request) override {
    if (TriggerList::find(file_) == nullptr) co_return Result<void>();
    Result<DrainLock::Guard> guard = co_await lock_to_remove(request);
    if (!guard) co_return guard.error();
    if (TriggerList* list = TriggerList::find(file_)) list->truncate();
    guard->unlock();
    co_return co_await arming_.apply(request);
  }

  Job<Result<void>> write(Request& request, std::string_view written) override {
    const Result<std::string_view> text = query_text(written);
    if (!text) co_return text.error();
    const Result<TriggerChange> change = co_await run(request, *text);
    if (!change) {
      explain_refused_query(file_.instance(), written);
      arming_.apply_now();
      co_return change.error();
    }
    if (*change == TriggerChange::kOther) drain_.tell_targets(file_.event());
    const Result<void> armed = co_await arming_.apply(request);
    if (!armed && *change == TriggerChange::kAdded) co_await take_out(request, *text);
    co_return armed;
  }

 private:
  /// No waiting hit can matter to a table that is about to go.
  Job<Result<DrainLock::Guard>> lock_to_remove(Request& request) {
    const TriggerList* list = TriggerList::find(file_);
    return list != nullptr && list->only_counts() ? drain_.lock(request) : settle(request);
  }

  Job<Result<TriggerChange>> run(Request& request, std::string_view text) {
    auto locking = trim_front(text).starts_with('!') ? lock_to_remove(request) : settle(request);
    const Result<DrainLock::Guard> guard = co_await std::move(locking);
    if (!guard) co_return guard.error();
    co_return TriggerList::of(file_, catalog_).run(text);
  }

  /// A trigger whose probes are not armed would never fire.
  Job<> take_out(Request& request, std::string_view text) {
    Result<DrainLock::Guard> guard = co_await drain_.lock(request);
    if (!guard) co_return;
    static_cast<void>(TriggerList::of(file_, catalog_).run('!' + std::string(trim_front(text))));
    guard->unlock();
    arming_.apply_now();
  }
};

class HistFile final : public QueryFile {
 public:
  HistFile(EventFile& file, HistCatalog& catalog, Arming& arming, DrainAccess& drain,
           Workers& printers)
      : QueryFile(file, catalog, arming, drain), printers_(printers) {}

  mode_t mode() const override { return kReadOnly; }

  Job<Result<std::string>> read(Request& request) override {
    Result<DrainLock::Guard> guard = co_await settle(request);
    if (!guard) co_return guard.error();
    TriggerList* list = TriggerList::find(file_);
    if (list == nullptr) co_return std::string();
    const auto reports = std::make_shared<const std::vector<HistReport>>(list->reports());
    guard->unlock();

    SymbolPrinter symbols(file_.instance().symbols());
    symbols.escapes = file_.instance().options().escape_strings;
    symbols.demangles = file_.instance().options().demangle;
    const std::function<Result<std::string>()> print = [reports, symbols] {
      return hist_text(*reports, symbols);
    };
    co_return co_await request.offload(print, &printers_);
  }

 private:
  Workers& printers_;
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

void add_trigger_files(Layout& layout, HistCatalog& catalog, Arming& arming, DrainAccess& drain,
                       Workers& printers) {
  layout.event.add("trigger", [&](EventFile& file) -> std::unique_ptr<Node> {
    if (!takes_triggers(file.event())) return nullptr;
    return std::make_unique<TriggerFile>(file, catalog, arming, drain);
  });
  layout.event.add("hist", [&](EventFile& file) -> std::unique_ptr<Node> {
    if (!takes_triggers(file.event())) return nullptr;
    return std::make_unique<HistFile>(file, catalog, arming, drain, printers);
  });
  layout.readme += kTriggerHelp;
}

}  // namespace utracefs::fs
