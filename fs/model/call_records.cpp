#include "fs/model/call_records.h"

#include <fmt/core.h>

#include <memory>
#include <utility>

#include "fs/text/symbol_printer.h"

namespace utracefs::fs {
namespace {

class FunctionCallEvent final : public Event {
 public:
  FunctionCallEvent()
      : Event(Kind::kBuiltin, "ftrace", "function",
              {{{"unsigned long", "ip", 8, 8}, {"unsigned long", "parent_ip", 16, 8}},
               R"(" %ps <-- %ps", (void *)REC->ip, (void *)REC->parent_ip)"}) {}

  void print(const Record& record, SymbolPrinter& symbols, std::string& out) const override {
    const auto call = load_call_record<FunctionCall>(record);
    TextWriter writer(out);
    symbols.location(call.function, symbols.options, writer);
    if (symbols.options.parent && call.caller != 0) {
      writer.put(" <-");
      symbols.location(call.caller, symbols.options, writer);
    }
    writer.put('\n');
  }
};

/// Only the GraphPrinter prints its records in full.
class GraphEvent final : public Event {
 public:
  GraphEvent(const char* name, EventFormat format)
      : Event(Kind::kBuiltin, "ftrace", name, std::move(format)) {}

  void print(const Record& record, SymbolPrinter& symbols, std::string& out) const override {
    out += is_call_record<GraphEntry>(record) ? "--> " : "<-- ";
    symbols.name(load_call_record<GraphEntry>(record).function, out);
    out += '\n';
  }
};

}  // namespace

void add_call_events(Registry& registry) {
  const Field function = {"unsigned long", "func", 8, 8};
  const Field depth = {"int", "depth", 16, 4, true};
  EventFormat entry = {{function, depth}, R"x("--> %ps (%d)", (void *)REC->func, REC->depth)x"};
  EventFormat exit = {{function,
                       depth,
                       {"unsigned int", "overrun", 20, 4},
                       {"unsigned long long", "calltime", 24, 8},
                       {"unsigned long long", "rettime", 32, 8}},
                      R"("<-- %ps (%d) (start: %llx  end: %llx) over: %d", (void *)REC->func, )"
                      "REC->depth, REC->calltime, REC->rettime, REC->depth"};
  registry.add_builtin(std::make_shared<FunctionCallEvent>(),
                       static_cast<std::uint16_t>(Builtin::kFunction));
  registry.add_builtin(std::make_shared<GraphEvent>("funcgraph_entry", std::move(entry)),
                       static_cast<std::uint16_t>(Builtin::kGraphEntry));
  registry.add_builtin(std::make_shared<GraphEvent>("funcgraph_exit", std::move(exit)),
                       static_cast<std::uint16_t>(Builtin::kGraphExit));
}

// The count is in the marker's `ip`, which is 0 in all others.

std::vector<std::uint8_t> loss_record(pid_t tid, std::uint64_t count) {
  std::vector<std::uint8_t> bytes = marker_record(tid, fmt::format("LOST {} EVENTS\n", count));
  store_unaligned(&bytes[EventFormat::kCommonSize], count);
  return bytes;
}

std::optional<std::uint64_t> lost_in(const Record& record) {
  if (record.event_id() != static_cast<std::uint16_t>(Builtin::kPrint)) return std::nullopt;
  const auto count = load_unaligned<std::uint64_t>(&record.bytes[EventFormat::kCommonSize]);
  return count != 0 ? std::optional(count) : std::nullopt;
}

}  // namespace utracefs::fs
