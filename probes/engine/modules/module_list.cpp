#include "probes/engine/modules/module_list.h"

#include <fmt/core.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include <algorithm>
#include <climits>

namespace utracefs::probes {
namespace {

/// The kernel maps nothing else this close below the first thread's stack.
constexpr std::uint64_t kMainStackReach = std::uint64_t{64} << 20;

void wake_waiters(const std::atomic<std::uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX);
}

}  // namespace

void ModuleList::clear() {
  for (const auto& module : std::exchange(modules_, {})) context_.symbols.leave(module->placement);
}

const Module* ModuleList::at(RemoteAddress address) const {
  for (const auto& module : modules_) {
    if (module->range.contains(address)) return module.get();
  }
  return nullptr;
}

std::optional<RemoteAddress> ModuleList::ifunc_choice(const Module& module,
                                                      ImageAddress resolver) const {
  if (!module.relocated) return std::nullopt;
  if (const auto slot = module.image().ifunc_slot(resolver)) {
    const auto choice = process_.memory().load<RemoteAddress>(module.remote(*slot));
    if (choice && at(*choice) != nullptr) return *choice;
  }
  if (ifuncs_.empty()) {
    ifuncs_.resize(info_.ifunc_count);
    const std::span bytes(reinterpret_cast<std::uint8_t*>(ifuncs_.data()),
                          std::span(ifuncs_).size_bytes());
    if (!process_.memory().read({info_.ifuncs}, bytes)) ifuncs_.clear();
  }
  for (const auto& ifunc : ifuncs_) {
    if (ifunc.resolver == module.remote(resolver).value) return RemoteAddress{ifunc.choice};
  }
  return std::nullopt;
}

bool ModuleList::is_current() const {
  return !in_doubt_ && serial_ == shared_.data().loader.serial.load();
}

void ModuleList::note_opened(const Binaries::Source& source, const Binaries::Opened& opened) {
  if (opened) {
    opened_.push_back(*opened);
  } else if (unreadable_.insert(source.mapping.file).second && process_.is_running()) {
    context_.notice(fmt::format("process {}: no probes in {}: {}", process_.pid(),
                                source.mapping.path, opened.error().message));
  }
}

std::unique_ptr<Module> ModuleList::make_module(const LoadedFile& file,
                                                std::shared_ptr<Binary> binary) {
  auto module = std::make_unique<Module>();
  module->placement = context_.symbols.enter(*binary, file.bias, file.executable);
  module->binary = std::move(binary);
  module->bias = file.bias;
  const Range<ImageAddress> extent = extent_of(module->image());
  module->range = {module->remote(extent.begin), module->remote(extent.end)};
  module->dynamic_section = file.dynamic_section;
  module->alias = file.alias;
  module->executable = file.executable;
  return module;
}

Result<ModuleList::Change> ModuleList::update(const WasReloaded& was_reloaded) {
  const agent::Loader& loader = shared_.data().loader;
  const std::uint32_t serial = loader.serial.load();
  const std::uint32_t unloads = loader.unloads.load();
  const bool relocating = loader.relocating.load() != 0;
  const auto info = process_.read_agent_info();
  if (!info) return info.error();
  const auto map = process_.read_map();
  if (!map) return map.error();
  const auto files = list_loaded_files(process_, *info, *map);
  if (!files) return files.error();
  if (!distrusted_ && (loader.unloading.load() != 0 || loader.unloads.load() != unloads)) {
    return loader_is_busy();
  }

  const auto has_gone = [&](const std::unique_ptr<Module>& module) {
    const MapEntry* entry = find_entry(*map, module->dynamic_section);
    return entry == nullptr || entry->file != module->binary->mapped_as ||
           (unloads != unloads_ && was_reloaded(*module));
  };
  std::set<RemoteAddress> staying;
  for (const auto& module : modules_) {
    if (!has_gone(module)) staying.insert(module->dynamic_section);
  }
  Change change;
  std::vector<std::pair<const LoadedFile*, std::shared_ptr<Binary>>> arrivals;
  std::set<RemoteAddress> seen = staying;
  for (const LoadedFile& file : *files) {
    if (unreadable_.contains(file.mapping.file) || !seen.insert(file.dynamic_section).second) {
      continue;
    }
    // A file that keeps being written to is never found in the cache.
    const auto own = std::ranges::find(opened_, file.mapping.file, &Binary::mapped_as);
    if (auto binary = own != opened_.end() ? *own : context_.binaries.find(file.mapping)) {
      arrivals.emplace_back(&file, std::move(binary));
    } else {
      change.unopened.push_back({process_.directory(), file.mapping});
    }
  }
  if (!change.unopened.empty()) return change;

  for (auto& module : modules_) {
    module->relocated = module->relocated || !relocating;
    if (staying.contains(module->dynamic_section)) continue;
    context_.symbols.leave(module->placement);
    change.removed.push_back(std::move(module));
  }
  std::erase(modules_, nullptr);
  // Each unload moves the serial once. Any further move was a load that we did not hold up.
  const bool caught = relocating && serial_ && serial - *serial_ == unloads - unloads_ + 1;
  for (auto& [file, binary] : arrivals) {
    Module& module = *modules_.emplace_back(make_module(*file, std::move(binary)));
    module.relocated = !relocating || file->from_start;
    if (caught) module.caught_at = serial;
    change.added.push_back(&module);
  }
  if (!serial_) publish_readable(*files, *map);
  info_ = *info;
  serial_ = serial;
  in_doubt_ = false;
  unloads_ = unloads;
  opened_.clear();
  ifuncs_.clear();
  return change;
}

void ModuleList::publish_readable(const std::vector<LoadedFile>& files,
                                  const std::vector<MapEntry>& map) {
  constexpr std::uint64_t kPage = 4096;
  agent::Control& control = shared_.control();
  std::uint32_t count = 0;
  for (const MapEntry& entry : map) {
    const Module* module = at(entry.range.begin);
    if (module == nullptr || !entry.readable || entry.shared || count == control.kMaxReadable) {
      continue;
    }
    const auto file =
        std::ranges::find(files, module->dynamic_section, &LoadedFile::dynamic_section);
    if (file == files.end() || !file->from_start) continue;
    const std::uint64_t end =
        std::min(entry.range.end.value, (module->range.end.value + kPage - 1) / kPage * kPage);
    if (count > 0 && control.readable[count - 1].end == entry.range.begin.value) {
      control.readable[count - 1].end = end;
    } else {
      control.readable[count++] = {entry.range.begin.value, end};
    }
  }
  control.readable_count.store(count, std::memory_order_release);  // pairs with agent::Memory

  for (std::size_t i = 1; i < map.size(); ++i) {
    if (map[i].path != "[stack]") continue;
    const std::uint64_t top = map[i].range.end.value;
    // No handler runs yet, since this precedes the first patch.
    control.main_stack = {std::max(top - kMainStackReach, map[i - 1].range.end.value), top};
  }
}

Result<void> ModuleList::while_pinned(const std::function<Result<void>()>& work) const {
  const agent::Loader& loader = shared_.data().loader;
  std::atomic<std::uint32_t>& patching = shared_.control().patching;
  patching.store(1);  // before the loads, as in the agent's report_change
  reassure_loader();
  const bool pinned = loader.unloading.load() == 0 && loader.unloads.load() == unloads_;
  // Flags in memory that has been overwritten mean nothing, and must not keep jumps in the code.
  Result<void> result = pinned || distrusted_ ? work() : loader_is_busy();
  patching.store(0);
  wake_waiters(patching);
  return result;
}

bool ModuleList::is_unentered(const Module& module) const {
  const agent::Loader& loader = shared_.data().loader;
  return module.caught_at &&
         loader.waiting.load() == *module.caught_at + (loader.relocating.load() != 0 ? 0 : 1);
}

void ModuleList::release_loader() const {
  std::atomic<std::uint32_t>& done = shared_.control().loader_done;
  if (serial_ && done.exchange(*serial_) != *serial_) wake_waiters(done);
}

void ModuleList::reassure_loader() const { shared_.control().heartbeat.fetch_add(1); }

}  // namespace utracefs::probes
