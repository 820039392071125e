#include "fs/control/kernel_events.h"

#include <algorithm>
#include <ranges>

#include "fs/probe/probe_definition.h"
#include "fs/text/symbol_printer.h"
#include "probes/base/text.h"

namespace utracefs::fs {
namespace {

using KernelField = probes::kernel::Format::Field;

Field field_from_kernel(const KernelField& field) {
  constexpr std::array kKinds = {Field::Kind::kNumber, Field::Kind::kFixedString,
                                 Field::Kind::kDynamicString, Field::Kind::kArray};
  return {field.type, field.name,      field.offset,
          field.size, field.is_signed, kKinds[static_cast<std::size_t>(field.kind)],
          true};
}

/// A static event of the kernel. Its records keep the kernel's layout, and get our id.
class KernelEvent final : public Event, public probes::kernel::RecordListener {
 public:
  KernelEvent(const probes::kernel::EventName& name, Model& model,
              probes::kernel::KernelEngine& engine)
      : Event(Kind::kKernel, name.group, name.name, {}), model_(model), engine_(engine) {}

  /// If that fails, so does enabling it, with the reason.
  void load_format() override {
    if (kernel_format_ != nullptr) return;
    const auto loaded = engine_.formats().load({group(), name()});
    if (!loaded) return;
    kernel_format_ = *loaded;
    EventFormat format = {{}, kernel_format_->print_format};
    std::ranges::transform(kernel_format_->fields, std::back_inserter(format.fields),
                           field_from_kernel);
    set_format(std::move(format));
  }

  std::optional<pid_t> other_thread(const Record& record) const override {
    if (!kernel_format_->other_thread) return std::nullopt;
    return load_unaligned<pid_t>(&record.bytes[*kernel_format_->other_thread]);
  }

  void print(const Record& record, SymbolPrinter& symbols, std::string& out) const override {
    std::string text;
    engine_.formats().print(*kernel_format_, record.bytes, text);
    out.append(symbols.escapes ? printable(text) : text) += '\n';
  }

  void on_record(const probes::kernel::RawRecord& raw) override {
    const probes::Task& task = engine_.introduce(raw.task->tid);
    const DrainLock::Guard guard(model_.lock());
    if (receivers().empty() || kernel_format_ == nullptr) return;
    RecordBytes bytes;
    if (raw.bytes.size() > bytes.size()) {
      count_dropped(raw.cpu, 1);
      return;
    }
    std::ranges::copy(raw.bytes, bytes.begin());
    store_unaligned(bytes.data(), id());
    model_.tasks().keep(task.tid, task.pid, task.name);
    const Record record = {{bytes.data(), raw.bytes.size()}, raw.time, raw.cpu, task.name};
    for (EventFile* file : receivers()) file->submit(record);
    model_.announce_records();
  }

  bool on_lost(std::uint32_t cpu, std::uint64_t count) override {
    const DrainLock::Guard guard(model_.lock());
    count_dropped(cpu, count);
    return true;
  }

 private:
  void count_dropped(std::uint32_t cpu, std::uint64_t count) const {
    for (EventFile* file : receivers()) {
      if (file->enabling().actual()) file->instance().count_dropped(cpu, count);
    }
  }

  Model& model_;
  probes::kernel::KernelEngine& engine_;
  const probes::kernel::Format* kernel_format_ = nullptr;
};

}  // namespace

Result<void> add_kernel_events(Model& model, probes::kernel::KernelEngine& engine) {
  static constexpr Owner kKernel = {.is_listed = false};
  const auto names = engine.static_events();
  UTRACEFS_TRY(names);
  // `available_events` lists the newest first.
  for (const probes::kernel::EventName& name : std::views::reverse(*names)) {
    ProbeCommand command;
    command.group = name.group;
    command.event = command.location.name = name.name;
    auto event = std::make_shared<KernelEvent>(name, model, engine);
    auto definition = std::make_unique<ProbeDefinition>(command);
    definition->owner = &kKernel;
    definition->probe = engine.register_listener(name, *event);
    // The kernel lists a few names twice.
    (void)model.registry().add(std::move(event), std::move(definition));
  }
  return {};
}

}  // namespace utracefs::fs
