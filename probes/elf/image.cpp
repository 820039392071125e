#include "probes/elf/image.h"

#include <atomic>
#include <map>
#include <mutex>

#include "probes/arch/elf.h"
#include "probes/elf/debug_file.h"
#include "probes/elf/symbol_table.h"

namespace utracefs::probes {
namespace {

/// The part of `segment` that holds code, in whole pages; it may hold far more data than code.
Range<ImageAddress> code_pages(const ElfFile& file, const Segment& segment) {
  constexpr std::uint64_t kPage = 4096;
  const ImageAddress limit = segment.range.begin + segment.file_size;
  Range<ImageAddress> pages{limit, segment.range.begin};
  for (const Range<ImageAddress>& range : file.code_ranges()) {
    if (!segment.range.contains(range.begin)) continue;
    pages.begin = std::min(pages.begin, range.begin - range.begin.value % kPage);
    pages.end = range.end + (-range.end.value % kPage);
  }
  if (pages.end <= pages.begin) return {};
  return {std::max(pages.begin, segment.range.begin), std::min(pages.end, limit)};
}

}  // namespace

struct Image::State {
  struct Code {
    std::once_flag once;
    ImageAddress begin;
    std::vector<std::uint8_t> bytes;
  };

  State(ElfFile opened, Origin found_at, const ElfFile* debug)
      : file(std::move(opened)),
        origin(std::move(found_at)),
        first_symbols(file, debug),
        code(file.segments().size()) {}

  const SymbolTable& symbols() const { return *current_symbols.load(); }

  ElfFile file;
  Origin origin;
  SymbolTable first_symbols;
  std::optional<SymbolTable> adopted_symbols;
  std::atomic<const SymbolTable*> current_symbols = &first_symbols;
  std::mutex adoption;
  std::atomic<bool> lacks_symbols = false;
  std::vector<Code> code;  ///< By segment.
  std::once_flag ifunc_slots_once;
  std::map<ImageAddress, ImageAddress> ifunc_slots;
};

Image::Image(std::unique_ptr<State> state) : state_(std::move(state)) {}

Image::~Image() = default;

Result<std::shared_ptr<const Image>> Image::open(UniqueFd file, const Origin& origin) {
  Result<ElfFile> elf = ElfFile::open(std::move(file));
  if (!elf) return elf.error();
  std::optional<ElfFile> debug;
  const bool is_stripped = elf->section(".symtab") == nullptr;
  if (is_stripped) debug = find_debug_file(*elf, origin, ".symtab");
  const bool lacks_symbols = is_stripped && !debug;
  if (lacks_symbols) debug = unpack_mini_debug_file(*elf);
  auto state = std::make_unique<State>(*std::move(elf), origin, debug ? &*debug : nullptr);
  state->lacks_symbols = lacks_symbols;
  return std::shared_ptr<const Image>(new Image(std::move(state)));
}

bool Image::lacks_symbols() const { return state_->lacks_symbols; }

void Image::adopt_symbols(const ElfFile& debug) const {
  const std::scoped_lock lock(state_->adoption);
  if (!lacks_symbols() || debug.section(".symtab") == nullptr) return;
  state_->current_symbols = &state_->adopted_symbols.emplace(file(), &debug);
  state_->lacks_symbols = false;
}

const Image::Origin& Image::origin() const { return state_->origin; }

const ElfFile& Image::file() const { return state_->file; }

int Image::fd() const { return file().fd(); }

std::string_view Image::soname() const { return state_->symbols().soname(); }

std::span<const Segment> Image::segments() const { return file().segments(); }

std::optional<ImageAddress> Image::address_of_offset(std::uint64_t file_offset) const {
  for (const Segment& segment : segments()) {
    const std::uint64_t into = file_offset - segment.file_offset;
    if (into < segment.file_size) return segment.range.begin + into;
  }
  return std::nullopt;
}

std::span<const Symbol> Image::symbols() const { return state_->symbols().symbols(); }

Result<const Symbol*> Image::find(std::string_view name) const {
  return state_->symbols().find(name);
}

const Symbol* Image::symbol_at(ImageAddress address) const {
  return state_->symbols().symbol_at(address);
}

std::optional<ImageAddress> Image::ifunc_slot(ImageAddress resolver) const {
  std::call_once(state_->ifunc_slots_once, [this] {
    for_each_relocation(file(), [this](const Relocation& relocation) {
      if (relocation.type != elf_machine::kIfuncRelative) return;
      // Prefer the GOT to a function pointer in data, which the program may change.
      const auto slot =
          state_->ifunc_slots.emplace(ImageAddress{relocation.addend}, relocation.place);
      slot.first->second = std::min(slot.first->second, relocation.place);
    });
  });
  const auto found = state_->ifunc_slots.find(resolver);
  if (found == state_->ifunc_slots.end()) return std::nullopt;
  return found->second;
}

std::span<const std::uint8_t> Image::code(ImageAddress address) const {
  const Segment* segment = file().segment_at(address);
  if (segment == nullptr || !segment->executable) return {};
  State::Code& code = state_->code[static_cast<std::size_t>(segment - segments().data())];
  std::call_once(code.once, [&] {
    const Range<ImageAddress> pages = code_pages(file(), *segment);
    code.begin = pages.begin;
    code.bytes = file().read<std::uint8_t>(pages.begin, pages.size());
  });
  if (address - code.begin >= code.bytes.size()) return {};
  return std::span(code.bytes).subspan(address - code.begin);
}

}  // namespace utracefs::probes
