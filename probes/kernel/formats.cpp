#include "probes/kernel/formats.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <mutex>

extern "C" {
#include <event-parse.h>
#include <trace-seq.h>
}

#include "probes/kernel/record.h"

namespace utracefs::probes::kernel {
namespace {

Format::Field::Kind kind_of(const tep_format_field& field) {
  using enum Format::Field::Kind;
  const std::string_view type = field.type;
  if (type == "__data_loc char[]") return kDynamicString;
  if (type.starts_with("char[") || type.starts_with("const char[")) return kFixedString;
  const auto size = static_cast<unsigned>(field.size);
  const bool is_number = (field.flags & TEP_FIELD_IS_ARRAY) == 0 && std::has_single_bit(size) &&
                         size <= sizeof(std::uint64_t);
  return is_number ? kNumber : kOther;
}

Format format_of(tep_event& event, std::string_view text) {
  Format format;
  format.parsed = &event;
  for (const tep_format_field* field = event.format.fields; field != nullptr; field = field->next) {
    format.fields.push_back({field->type, field->name, static_cast<std::uint32_t>(field->offset),
                             static_cast<std::uint32_t>(field->size),
                             (field->flags & TEP_FIELD_IS_SIGNED) != 0, kind_of(*field)});
  }
  constexpr std::string_view kBeforePrintFormat = "\nprint fmt: ";
  if (const std::size_t at = text.find(kBeforePrintFormat); at != text.npos) {
    format.print_format = text.substr(0, text.rfind('\n')).substr(at + kBeforePrintFormat.size());
  }
  const std::string_view name = event.name;
  if (name == "sched_switch") format.other_thread = format.offset_of("next_pid");
  if (name == "sched_waking" || name == "sched_wakeup" || name == "sched_wakeup_new") {
    format.other_thread = format.offset_of("pid");
  }
  return format;
}

/// The kernel does not print these by their formats.
void print_system_call(const Format& format, const RawRecord& record, std::string& out) {
  std::string_view name = format.parsed->name;
  const bool is_exit = name.starts_with("sys_exit_");
  name.remove_prefix(name.find('_', sizeof "sys") + 1);
  if (is_exit) {
    out += fmt::format("sys_{} -> {:#x}", name, record.at<std::uint64_t>(format.offset_of("ret")));
    return;
  }
  std::vector<std::string> arguments;
  for (const Format::Field& field : format.fields) {
    if (field.size != sizeof(std::uint64_t)) continue;
    const auto value = record.at<std::uint64_t>(field.offset);
    arguments.push_back(fmt::format("{}: {}{:x}", field.name, value < 10 ? "" : "0x", value));
  }
  out += fmt::format("sys_{}({})", name, fmt::join(arguments, ", "));
}

}  // namespace

const Format::Field* Format::find(std::string_view name) const {
  const auto field = std::ranges::find(fields, name, &Field::name);
  return field != fields.end() ? &*field : nullptr;
}

std::uint32_t Format::offset_of(std::string_view name) const {
  const Field* const field = find(name);
  return field != nullptr ? field->offset : UINT16_MAX;
}

struct Formats::State {
  static char* resolve(void* self, unsigned long long* address, char** module) {
    State& state = *static_cast<State*>(self);
    const std::optional<SymbolInfo> symbol = state.symbols.find({*address});
    if (!symbol) return nullptr;
    *address = symbol->address.value;
    *module = nullptr;
    return state.resolved.assign(symbol->name).data();
  }

  const Tracefs& tracefs;
  const SymbolMap& symbols;
  std::mutex mutex = {};  ///< For all that follows.
  tep_handle* parser = tep_alloc();
  std::map<std::string, Format> formats = {};
  bool has_strings = false;
  trace_seq text = {};
  std::string resolved = {};
};

Formats::Formats(const Tracefs& tracefs, const SymbolMap& symbols)
    : state_(new State{tracefs, symbols}) {
  tep_set_loglevel(TEP_LOG_NONE);
  tep_set_long_size(state_->parser, sizeof(long));
  tep_set_function_resolver(state_->parser, &State::resolve, state_.get());
  trace_seq_init(&state_->text);
}

Formats::~Formats() {
  trace_seq_destroy(&state_->text);
  tep_free(state_->parser);
}

Result<const Format*> Formats::load(const EventName& event) {
  const std::scoped_lock lock(state_->mutex);
  if (const auto known = state_->formats.find(event.path()); known != state_->formats.end()) {
    return &known->second;
  }
  const Result<std::string> text = state_->tracefs.top().read("events/" + event.path() + "/format");
  UTRACEFS_TRY(text);
  // An event whose `print fmt` the library cannot follow is kept, and prints field by field.
  tep_event* parsed = nullptr;
  tep_parse_format(state_->parser, &parsed, text->data(), text->size(), event.group.c_str());
  if (parsed == nullptr) return Error{EINVAL, "The kernel's format of this event makes no sense"};
  return &state_->formats.emplace(event.path(), format_of(*parsed, *text)).first->second;
}

void Formats::print(const Format& format, std::span<const std::uint8_t> record, std::string& out) {
  if (std::string_view(format.parsed->system) == "syscalls") {
    return print_system_call(format, {record, nullptr, 0, 0}, out);
  }
  const std::scoped_lock lock(state_->mutex);
  if (!std::exchange(state_->has_strings, true)) {
    const Result<std::string> strings = state_->tracefs.top().read("printk_formats");
    if (strings) tep_parse_printk_formats(state_->parser, strings->c_str());
  }
  // The library finds the format by the record's type, which may have been replaced.
  std::vector<std::uint8_t> bytes(record.begin(), record.end());
  const auto type = static_cast<std::uint16_t>(format.parsed->id);
  std::memcpy(bytes.data(), &type, sizeof type);
  tep_record copy{};
  copy.data = bytes.data();
  copy.size = static_cast<int>(bytes.size());
  trace_seq_reset(&state_->text);
  tep_print_event(state_->parser, &state_->text, &copy, "%s", TEP_PRINT_INFO);
  std::string_view text(state_->text.buffer, state_->text.len);
  while (text.ends_with('\n')) text.remove_suffix(1);
  out.append(format.parsed->name).append(": ").append(text);
}

}  // namespace utracefs::probes::kernel
