#include "probes/engine/modules/module_list.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "probes/engine/modules/global_symbols.h"
#include "probes/libc/loaded_files.h"

namespace utracefs::probes {
namespace {

/// Finds what a process's IFUNC resolvers have chosen.
class IfuncReader {
 public:
  IfuncReader(const RemoteMemory& memory, const agent::AgentInfo& info, const ModuleList& list)
      : memory_(memory), list_(list), agents_(info.ifunc_count) {
    const std::span bytes(reinterpret_cast<std::uint8_t*>(agents_.data()),
                          std::span(agents_).size_bytes());
    if (bytes.empty() || !memory.read({info.ifuncs}, bytes)) agents_.clear();
  }

  std::vector<IfuncChoice> choices(const Binary& binary, const Mapping& mapping) {
    std::vector<IfuncChoice> found;
    for (const ImageAddress resolver : binary.ifunc_resolvers) {
      if (const auto slot = binary.image->ifunc_slot(resolver)) {
        const ProgramAddress choice = list_.find(word_at(mapping.remote(*slot)));
        if (choice.module != ProgramAddress::kNoModule) {
          found.push_back({resolver, choice});
          continue;
        }
      }
      const auto asked = std::ranges::find(agents_, mapping.remote(resolver).value,
                                           &agent::AgentInfo::Ifunc::resolver);
      if (asked != agents_.end()) found.push_back({resolver, list_.find({asked->choice})});
    }
    return found;
  }

 private:
  /// A module's slots lie close together, so they are read in blocks. 0 if it cannot be read.
  RemoteAddress word_at(RemoteAddress address) {
    const auto [block, is_new] = blocks_.try_emplace(address.value / sizeof(Block));
    if (is_new) {
      const auto content = memory_.load<Block>({block->first * sizeof(Block)});
      if (content) block->second = *content;
    }
    return block->second[address.value % sizeof(Block) / sizeof address];
  }

  using Block = std::array<RemoteAddress, 128>;

  const RemoteMemory& memory_;
  const ModuleList& list_;
  std::vector<agent::AgentInfo::Ifunc> agents_;
  std::map<std::uint64_t, Block> blocks_;
};

/// The modules of `before` that are still there.
ModuleList keep_staying(const ModuleList& before, const std::vector<MapEntry>& map,
                        const WasReloaded& was_reloaded) {
  ModuleList list{{}, {}, before.unreadable, before.last_id};
  for (std::size_t i = 0; i < before.mappings.size(); ++i) {
    const Module& module = before.program.modules[i];
    const MapEntry* entry = find_entry(map, before.mappings[i].dynamic_section);
    if (entry == nullptr || entry->file != module.binary->mapped_as ||
        was_reloaded(before.mappings[i])) {
      continue;
    }
    list.program.modules.push_back(module);
    list.mappings.push_back(before.mappings[i]);
  }
  return list;
}

/// Until its hook is in, the loader may free an entry while we follow the list to it.
bool agrees_with_its_mapping(const LoadedFile& file, const Image& image) {
  const auto address = image.address_of_offset(file.mapping.offset +
                                               (file.dynamic_section - file.mapping.range.begin));
  return address && address->value + file.bias == file.dynamic_section.value;
}

void add_module(ModuleList& list, const LoadedFile& file, std::shared_ptr<Binary> binary) {
  const Range<ImageAddress> extent = extent_of(*binary->image);
  Mapping mapping{++list.last_id, file.bias, {}, file.dynamic_section};
  mapping.range = {mapping.remote(extent.begin), mapping.remote(extent.end)};
  list.mappings.push_back(mapping);
  list.program.modules.push_back(
      {std::move(binary), file.alias, file.executable, file.from_start, {}});
}

}  // namespace

ProgramAddress ModuleList::find(RemoteAddress address) const {
  for (std::uint32_t i = 0; i < mappings.size(); ++i) {
    if (mappings[i].range.contains(address)) return {i, mappings[i].local(address)};
  }
  return {};
}

Result<Survey> survey_modules(Process& process, const LoaderWatch& loader, Binaries& binaries,
                              const ModuleList& before, const WasReloaded& was_reloaded) {
  Survey survey;
  survey.loader = loader.read();
  const auto info = process.read_agent_info();
  UTRACEFS_TRY(info);
  const auto map = process.read_map();
  UTRACEFS_TRY(map);
  const auto files = list_loaded_files(process.memory(), *info, *map);
  UTRACEFS_TRY(files);
  ModuleList list = keep_staying(before, *map, was_reloaded);
  if (loader.has_unloaded_since(survey.loader)) return loader_is_busy();

  std::set<RemoteAddress> seen;
  for (const Mapping& mapping : list.mappings) seen.insert(mapping.dynamic_section);
  for (const LoadedFile& file : *files) {
    if (list.unreadable.contains(file.mapping.file) || !seen.insert(file.dynamic_section).second) {
      continue;
    }
    const std::shared_ptr<Binary> known = binaries.find(file.mapping);
    const auto binary = known ? known : binaries.open(process.directory(), file.mapping);
    if (binary) {
      if (agrees_with_its_mapping(file, *(*binary)->image)) add_module(list, file, *binary);
    } else if (list.unreadable.insert(file.mapping.file).second && process.is_running()) {
      survey.complaints.push_back(
          fmt::format("no probes in {}: {}", file.mapping.path, binary.error().message));
    }
  }

  IfuncReader ifuncs(process.memory(), *info, list);
  for (std::size_t i = 0; i < list.mappings.size(); ++i) {
    Module& module = list.program.modules[i];
    module.relocated = module.relocated || !survey.loader.relocating;
    if (module.relocated) module.ifuncs = ifuncs.choices(*module.binary, list.mappings[i]);
  }
  survey.modules = std::make_shared<const ModuleList>(std::move(list));
  survey.agent = *info;
  return survey;
}

}  // namespace utracefs::probes
