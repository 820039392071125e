#include "fs/model/builtin.h"

#include <fmt/core.h>

#include <algorithm>

#include "fs/text/symbol_printer.h"

namespace utracefs::fs {
namespace {

constexpr const char* kBuiltinGroup = "ftrace";
/// Where a marker's text and a stack's frames start.
constexpr std::uint32_t kBuiltinPayload = 16;
/// How many frames `format` declares. A record is padded to that, and may have more.
constexpr std::size_t kDeclaredFrames = 8;

class MarkerEvent final : public Event {
 public:
  MarkerEvent()
      : Event(Kind::kBuiltin, kBuiltinGroup, "print",
              {{{"unsigned long", "ip", 8, 8},
                {"char[]", "buf", kBuiltinPayload, 0, false, Field::Kind::kFixedString}},
               R"("tracing_mark_write: %s", REC->buf)"}) {}

  void print(const Record& record, SymbolPrinter& /*symbols*/, std::string& out) const override {
    out += "tracing_mark_write: ";
    print_marker_text(record, out);
  }
};

class RawMarkerEvent final : public Event {
 public:
  RawMarkerEvent()
      : Event(Kind::kBuiltin, kBuiltinGroup, "raw_data",
              {{{"unsigned int", "id", 8, 4},
                {"char[]", "buf", 12, 0, false, Field::Kind::kFixedString}},
               R"("id:%04x %08x", REC->id, (int)REC->buf[0])"}) {}

  void print(const Record& record, SymbolPrinter& /*symbols*/, std::string& out) const override {
    out += fmt::format("# {:x} buf:", record.number(format().fields[0]));
    for (const std::uint8_t byte : record.bytes.subspan(format().fixed_size())) {
      out += fmt::format(" {:02x}", byte);
    }
    out += '\n';
  }
};

EventFormat stack_format(Field first) {
  std::string pattern;
  std::string values;
  for (std::size_t frame = 0; frame < kDeclaredFrames; ++frame) {
    if (frame != 0 && frame % 3 == 0) pattern += "\" \"";
    pattern += R"(\t=> %ps\n)";
    values += fmt::format(", (void *)REC->caller[{}]", frame);
  }
  return {{std::move(first),
           {"unsigned long[8]", "caller", kBuiltinPayload, kDeclaredFrames * sizeof(std::uint64_t),
            false, Field::Kind::kArray, true}},
          '"' + pattern + '"' + values};
}

class StackEvent final : public Event {
 public:
  StackEvent(const char* name, Field first, const char* title)
      : Event(Kind::kBuiltin, kBuiltinGroup, name, stack_format(std::move(first))), title_(title) {}

  void print(const Record& record, SymbolPrinter& symbols, std::string& out) const override {
    TextWriter writer(out);
    writer.put(title_);
    for (std::size_t at = kBuiltinPayload; at < record.bytes.size(); at += sizeof(std::uint64_t)) {
      const auto address = load_unaligned<std::uint64_t>(&record.bytes[at]);
      if (address == 0) break;
      writer.put(" => ");
      symbols.location(address, symbols.options, writer);
      writer.put('\n');
    }
  }

 private:
  const char* title_;
};

std::uint16_t id_of(Builtin kind) { return static_cast<std::uint16_t>(kind); }

std::vector<std::uint8_t> builtin_record(Builtin kind, pid_t tid, std::size_t offset,
                                         std::string_view payload, std::size_t padding) {
  std::vector<std::uint8_t> bytes(offset + payload.size() + padding);
  store_common_fields(bytes.data(), id_of(kind), tid);
  std::ranges::copy(payload, &bytes[offset]);
  return bytes;
}

}  // namespace

void add_builtin_events(Registry& registry) {
  registry.add_builtin(std::make_shared<StackEvent>(
                           "kernel_stack", Field{"int", "size", 8, 4, true}, "<stack trace>\n"),
                       id_of(Builtin::kKernelStack));
  registry.add_builtin(std::make_shared<MarkerEvent>(), id_of(Builtin::kPrint));
  registry.add_builtin(
      std::make_shared<StackEvent>("user_stack", Field{"unsigned int", "tgid", 8, 4},
                                   "<user stack trace>\n"),
      id_of(Builtin::kUserStack));
  registry.add_builtin(std::make_shared<RawMarkerEvent>(), id_of(Builtin::kRawData));
}

std::vector<std::uint8_t> marker_record(pid_t tid, std::string_view text) {
  return builtin_record(Builtin::kPrint, tid, kBuiltinPayload, text, 1);
}

void print_marker_text(const Record& record, std::string& out) {
  const std::string_view text = record.string(
      {.type = {}, .name = {}, .offset = kBuiltinPayload, .kind = Field::Kind::kFixedString});
  out += text;
  if (!text.ends_with('\n')) out += '\n';
}

std::vector<std::uint8_t> raw_marker_record(pid_t tid, std::string_view bytes) {
  return builtin_record(Builtin::kRawData, tid, EventFormat::kCommonSize, bytes, 0);
}

void make_stack_record(Builtin kind, const Record& cause, pid_t pid,
                       std::vector<std::uint8_t>& bytes) {
  const std::size_t frames = std::min(cause.stack.size(), kMaxStackFrames);
  bytes.assign(kBuiltinPayload + std::max(frames, kDeclaredFrames) * sizeof(std::uint64_t), 0);
  store_common_fields(bytes.data(), id_of(kind), cause.tid());
  store_unaligned<std::uint32_t>(&bytes[8], kind == Builtin::kUserStack ? pid : frames);
  for (std::size_t frame = 0; frame < frames; ++frame) {
    store_unaligned(&bytes[kBuiltinPayload + frame * sizeof(std::uint64_t)], cause.stack[frame]);
  }
}

}  // namespace utracefs::fs
