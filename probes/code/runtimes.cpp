#include "probes/code/analysis.h"

namespace utracefs::probes {
namespace {

constexpr std::string_view kKnownToHandler = "a signal handler recognises this code by its address";

bool holds_hotspot(const Image& image) {
  return static_cast<bool>(image.find("gHotSpotVMStructs"));
}

bool holds_v8(const Image& image) {
  return std::ranges::any_of(image.symbols(), [](const Symbol& symbol) {
    return symbol.name.starts_with("_ZN2v87Isolate") ||
           symbol.name == "v8_Default_embedded_blob_code_";
  });
}

std::optional<Range<ImageAddress>> between_symbols(const Image& image, std::string_view first,
                                                   std::string_view last) {
  const auto begin = image.find(first);
  const auto end = image.find(last);
  if (!begin || !end) return std::nullopt;
  return Range<ImageAddress>{(*begin)->address, (*end)->address};
}

void exclude_by_prefix(Analysis& analysis, std::string_view prefix, std::string_view reason) {
  for (const Symbol& symbol : analysis.image.symbols()) {
    if (!symbol.name.starts_with(prefix)) continue;
    if (const Function* function = analysis.facts.function_at(symbol.address)) {
      analysis.exclude(function->range, reason);
    }
  }
}

}  // namespace

bool has_stack_walking_runtime(const Image& image) {
  return holds_hotspot(image) || holds_v8(image);
}

void exclude_runtime_code(Analysis& analysis) {
  const Image& image = analysis.image;
  const ElfFile& file = image.file();
  if (file.section(".note.go.buildid") != nullptr || file.section(".go.buildinfo") != nullptr ||
      file.section(".gopclntab") != nullptr) {
    analysis.exclude(
        between_symbols(image, "runtime.text", "runtime.etext").value_or(analysis.facts.extent),
        "it is Go code, whose stacks are small and are moved by its runtime; mount with "
        "--kernel to probe it");
  }
  if (const auto module =
          between_symbols(image, "BORINGSSL_bcm_text_start", "BORINGSSL_bcm_text_end")) {
    analysis.exclude(*module, "BoringSSL's FIPS module checksums this code");
  }
  if (const auto window =
          between_symbols(image, "__syscall_cancel_arch_start", "__syscall_cancel_arch_end")) {
    analysis.exclude(*window, kKnownToHandler);
  }
  if (holds_hotspot(image)) exclude_by_prefix(analysis, "SafeFetch", kKnownToHandler);
  if (holds_v8(image)) {
    exclude_by_prefix(analysis, "Builtins_", "V8 copies and checksums its embedded builtins");
  }
  for (const Segment& segment : file.segments()) {
    if (segment.executable && segment.writable) {
      analysis.exclude(segment.range, "its segment is writable, so the program may change it");
    }
  }
}

}  // namespace utracefs::probes
