#include <cstring>

#include "probes/arch/elf.h"
#include "probes/code/analysis.h"
#include "probes/elf/dynamic.h"

namespace utracefs::probes {
namespace {

/// Receives the pointers to code that are in the file's data.
class CodePointers {
 public:
  explicit CodePointers(Analysis& analysis) : analysis_(analysis) {}

  void add(ImageAddress place, ImageAddress target) {
    if (!analysis_.facts.extent.contains(target)) return;
    // Without a relocation to vouch for it, the word may be any number.
    if (analysis_.facts.starts.contains(target) || !analysis_.image.file().has_fixed_address()) {
      analysis_.mark_reached(target);
      analysis_.address_taken.insert(target);
    }
    if (place.value % kRseqAlignment == kRseqStartField) {
      possible_starts_.emplace_back(place, target);
    }
    if (place.value % kRseqAlignment == kRseqAbortField && follows_rseq_signature(target)) {
      aborts_.emplace(place, target);
    }
  }

  /// The kernel restarts a sequence only if it is interrupted at the addresses that its
  /// `struct rseq_cs` gives, and kills the process if the signature has changed.
  void exclude_restartable_sequences() {
    constexpr std::string_view kReason = "it is in a restartable sequence (rseq)";
    FileWindow window(analysis_.image.file());
    for (const auto& [place, start] : possible_starts_) {
      const auto abort = aborts_.find(place + (kRseqAbortField - kRseqStartField));
      if (abort == aborts_.end()) continue;
      analysis_.exclude({start, start + window.load<std::uint32_t>(place + 8).value_or(0)},
                        kReason);
      analysis_.exclude({abort->second - sizeof kRseqSignature, abort->second}, kReason);
    }
  }

 private:
  static constexpr std::uint64_t kRseqAlignment = 32;
  static constexpr std::uint64_t kRseqStartField = 8;
  static constexpr std::uint64_t kRseqAbortField = 24;
  static constexpr std::uint32_t kRseqSignature = 0x53053053;

  bool follows_rseq_signature(ImageAddress address) const {
    const auto code = analysis_.image.code(address - sizeof kRseqSignature);
    return code.size() >= sizeof kRseqSignature &&
           std::memcmp(code.data(), &kRseqSignature, sizeof kRseqSignature) == 0;
  }

  Analysis& analysis_;
  std::vector<std::pair<ImageAddress, ImageAddress>> possible_starts_;
  std::map<ImageAddress, ImageAddress> aborts_;
};

void follow_relocations(Analysis& analysis, const RawSymbols& dynamic, CodePointers& pointers) {
  for_each_relocation(analysis.image.file(), [&](const Relocation& relocation) {
    if (analysis.facts.extent.contains(relocation.place)) {
      analysis.exclude({relocation.place, relocation.place + 8},
                       "the loader rewrites this code (a text relocation)");
    }
    if (relocation.type == elf_machine::kRelative ||
        relocation.type == elf_machine::kIfuncRelative) {
      pointers.add(relocation.place, {relocation.addend});
      return;
    }
    if (relocation.symbol == 0 || relocation.symbol >= dynamic.symbols.size()) return;
    const Elf64_Sym& symbol = dynamic.symbols[relocation.symbol];
    const ImageAddress definition{symbol.st_shndx == SHN_UNDEF ? 0 : symbol.st_value};
    if (relocation.type == elf_machine::kJumpSlot || relocation.type == elf_machine::kGlobalData) {
      analysis.imports[relocation.place] = {
          is_known_to_use_return_address(dynamic.string(symbol.st_name)), definition};
    }
    if (definition.value != 0 && (relocation.type == elf_machine::kAbsolute ||
                                  relocation.type == elf_machine::kGlobalData)) {
      pointers.add(relocation.place, definition + relocation.addend);
    }
  });
}

/// In a file with a fixed address, any aligned word may be a pointer, but for those of .dynsym.
void scan_for_pointers(const ElfFile& file, Range<ImageAddress> symbol_table,
                       CodePointers& pointers) {
  constexpr std::uint64_t kWordsAtOnce = 8192;
  for (const Segment& segment : file.segments()) {
    ImageAddress place = segment.range.begin + (-segment.range.begin.value % 8);
    while (segment.range.contains(place)) {
      const auto words = file.read<std::uint64_t>(place, kWordsAtOnce);
      if (words.empty()) break;
      for (const std::uint64_t word : words) {
        if (!symbol_table.contains(place)) pointers.add(place, {word});
        place = place + 8;
      }
    }
  }
}

/// A position-independent table holds 32-bit offsets from its own start. Its length is not
/// recorded, so it is taken to last until the next table, or until an entry leads out of the code.
void follow_jump_tables(Analysis& analysis) {
  std::vector<ImageAddress>& tables = analysis.possible_tables;
  std::ranges::sort(tables);
  tables.erase(std::ranges::unique(tables).begin(), tables.end());

  FileWindow window(analysis.image.file());
  const auto target_of = [&](ImageAddress table, ImageAddress entry) {
    const std::int32_t offset = window.load<std::int32_t>(entry).value_or(0);
    return offset == 0 ? analysis.facts.extent.end : table + static_cast<std::uint64_t>(offset);
  };
  std::erase_if(tables, [&](ImageAddress table) {
    return analysis.reached.contains(table) ||
           !analysis.facts.starts.contains(target_of(table, table));
  });
  for (std::size_t i = 0; i < tables.size(); ++i) {
    for (ImageAddress entry = tables[i]; i + 1 == tables.size() || entry < tables[i + 1];
         entry = entry + 4) {
      const ImageAddress target = target_of(tables[i], entry);
      if (!analysis.facts.extent.contains(target)) break;
      if (analysis.facts.starts.contains(target)) analysis.mark_reached(target);
    }
  }
}

}  // namespace

void follow_data_references(Analysis& analysis) {
  CodePointers pointers(analysis);
  const ElfFile& file = analysis.image.file();
  const RawSymbols dynamic = read_dynamic_symbols(file);
  follow_relocations(analysis, dynamic, pointers);
  if (file.has_fixed_address()) {
    const ImageAddress table{file.dynamic(DT_SYMTAB)};
    scan_for_pointers(file, {table, table + dynamic.symbols.size() * sizeof(Elf64_Sym)}, pointers);
  }
  pointers.exclude_restartable_sequences();
  follow_jump_tables(analysis);
  for (const ImageAddress address : analysis.possible_pointers) {
    if (!analysis.facts.starts.contains(address)) continue;
    analysis.facts.entered.insert(address);
    analysis.address_taken.insert(address);
  }
}

}  // namespace utracefs::probes
