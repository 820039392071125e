#include "probes/kernel/uprobe_plan.h"

#include <fmt/format.h>

#include <algorithm>

#include "probes/arch/names.h"
#include "probes/arch/patch.h"
#include "probes/arch/uprobe.h"

namespace utracefs::probes::kernel {
namespace {

struct Decoded {
  ImageAddress address;
  Instruction instruction;
};

Error unsafe(std::string why) { return {EINVAL, std::move(why), Cause::kUnsafeSite}; }

/// The instructions from `begin`, up to `most` of them, the first that is invalid, or `end`.
std::vector<Decoded> decode(const Image& image, Range<ImageAddress> range,
                            std::size_t most = SIZE_MAX) {
  std::vector<Decoded> code;
  for (ImageAddress at = range.begin; at < range.end && code.size() < most;) {
    const std::optional<Instruction> instruction = decode_instruction(image.code(at));
    if (!instruction) break;
    code.push_back({at, *instruction});
    at = at + instruction->length;
  }
  return code;
}

Range<ImageAddress> extent_of(const Symbol& function) {
  return {function.address, function.address + std::max<std::uint64_t>(function.size, 1)};
}

/// A Go program may have C code too. The symbol that ends Go's is missing if nothing follows it.
bool is_go_code(const Binary& binary, ImageAddress address) {
  const auto begin = binary.image->find("runtime.text");
  const auto end = binary.image->find("runtime.etext");
  return binary.is_go && begin && (*begin)->address <= address &&
         (!end || address < (*end)->address);
}

/// Whether the code there saves its arguments, and calls Go's runtime for a larger stack.
bool grows_stack(const Image& image, Range<ImageAddress> code) {
  constexpr std::size_t kMostSpills = 32;
  for (const auto& [address, instruction] : decode(image, code, kMostSpills)) {
    if (instruction.ends_flow()) break;
    if (instruction.kind != Instruction::Kind::kCall) continue;
    const Symbol* const callee = image.symbol_at(instruction.target(address));
    return callee != nullptr && callee->name.starts_with("runtime.morestack");
  }
  return false;
}

/// A Go function whose stack is too small starts again, so its entry is past the test for that.
ImageAddress past_stack_test(const Image& image, const Symbol& function) {
  constexpr std::size_t kLongestTest = 8;
  const Range<ImageAddress> extent = extent_of(function);
  ImageAddress entry = function.address;
  for (const auto& [address, instruction] : decode(image, extent, kLongestTest)) {
    if (instruction.kind != Instruction::Kind::kConditionalJump) continue;
    if (!grows_stack(image, {instruction.target(address), extent.end})) break;
    entry = address + instruction.length;
  }
  return entry;
}

/// Nothing if the function may end in another way, as by a tail call.
std::optional<std::vector<ImageAddress>> returns_of(const Binary& binary, const Symbol& function) {
  const Range<ImageAddress> extent = extent_of(function);
  const std::vector<Decoded> code = decode(*binary.image, extent);
  if (function.size == 0 || code.empty() ||
      code.back().address + code.back().instruction.length != extent.end) {
    return std::nullopt;
  }
  std::vector<ImageAddress> returns;
  for (const auto& [address, instruction] : code) {
    // Go's compiler jumps through a register only within a function.
    const bool may_leave = instruction.kind == Instruction::Kind::kIndirectJump
                               ? !is_go_code(binary, address) || function.name.ends_with(".abi0")
                               : instruction.has_branch_target && !instruction.is_call() &&
                                     !extent.contains(instruction.target(address));
    if (may_leave) return std::nullopt;
    if (instruction.kind == Instruction::Kind::kReturn) returns.push_back(address);
  }
  return returns;
}

/// Whether nothing in any process that has the binary will look at a return address, or reuse one.
bool bears_kernel_return_probe(const Binary& binary, const Symbol& function) {
  const auto is_in_name = [&](const char* part) {
    return function.name.find(part) != std::string::npos;
  };
  const auto is_linked = [&](const char* name) {
    const auto symbol = binary.image->find(name);
    return symbol || symbol.error().cause != Cause::kUnknownSymbol;
  };
  constexpr std::array kReturnTwice = {"setjmp", "context", "fork", "clone"};
  constexpr std::array kWalkStacks = {"__cxa_throw",  "rust_eh_personality", "swapcontext",
                                      "pthread_exit", "pthread_cancel",      "backtrace"};
  return binary.is_static && !binary.is_go && std::ranges::none_of(kReturnTwice, is_in_name) &&
         std::ranges::none_of(kWalkStacks, is_linked);
}

Result<void> find_argument(const Binary& binary, const Symbol& function, FetchArg& arg) {
  const bool is_go = is_go_code(binary, function.address);
  const std::span<const Register> registers =
      is_go ? std::span<const Register>(uprobe::kGoArgumentRegisters) : uprobe::kArgumentRegisters;
  // Only since Go has passed arguments in registers have functions that do not had this suffix.
  if (is_go &&
      (function.name.ends_with(".abi0") || !binary.image->find("runtime.morestack.abi0"))) {
    return Error{EINVAL,
                 "This Go function has its arguments and results on the stack; use $stackN"};
  }
  const bool is_result =
      std::exchange(arg.source, FetchArg::Source::kRegister) == FetchArg::Source::kReturnValue;
  if (is_result) {
    arg.reg = uprobe::kResultRegister;
  } else if (arg.number <= registers.size()) {
    arg.reg = registers[arg.number - 1];
  } else if (is_go) {
    return Error{EINVAL, fmt::format("Go passes only {} words in registers", registers.size())};
  } else {
    arg.reg = kStackPointer;
    arg.loads.insert(arg.loads.begin(),
                     static_cast<std::int64_t>((arg.number - registers.size()) * sizeof(void*)));
  }
  return {};
}

/// Puts the arguments in the few terms that the kernel's uprobes know.
Result<std::string> site_arguments(const Binary& binary, const Symbol& function,
                                   const UprobePlan::Site& site, const ProbeSpec& spec,
                                   bool is_entry) {
  using enum FetchArg::Source;
  std::vector<FetchArg> args = spec.args;
  for (FetchArg& arg : args) {
    const bool is_typed_as_float =
        arg.typing == FetchArg::Typing::kTaken && arg.type.kind == ValueType::Kind::kFloat;
    if (arg.source == kExpression || arg.source == kParameters || is_typed_as_float) {
      return Error{EINVAL, "A kernel uprobe takes no variables by name; use $argN or a register"};
    }
    if (arg.source == kArgument && !is_entry) {
      return Error{EINVAL, "A kernel uprobe has $argN only at a function's entry"};
    }
    arg.typing = FetchArg::Typing::kGiven;
    if (arg.source == kArgument || arg.source == kReturnValue) {
      UTRACEFS_TRY(find_argument(binary, function, arg));
    } else if (arg.source == kSymbol) {
      const auto symbol = binary.image->find(arg.text);
      if (!symbol) return Error{ENOENT, symbol.error().message, Cause::kUnknownDataSymbol};
      // The kernel adds this to the probe's address less the probe's file offset.
      arg.source = kFileOffset;
      arg.number += (*symbol)->address - site.address + site.file_offset;
    }
  }
  return arguments_text(args);
}

Result<std::uint64_t> file_offset_for_probe(const Image& image, ImageAddress address) {
  const std::span<const std::uint8_t> code = image.code(address);
  const std::optional<Instruction> instruction = decode_instruction(code);
  if (!instruction || !uprobe::can_probe(*instruction, code)) {
    return unsafe("the kernel cannot probe the instruction there");
  }
  for (const Segment& segment : image.segments()) {
    if (segment.range.contains(address) && !segment.writable) {
      return segment.file_offset + (address - segment.range.begin);
    }
  }
  return unsafe("its segment is writable, so the program may change it");
}

/// Sets how the plan sees the call return, and gives the instructions to probe.
Result<std::vector<ImageAddress>> choose_sites(const Binary& binary, const Symbol& function,
                                               const ProbeSpec& spec, UprobePlan& plan) {
  if (!spec.on_return && plan.address == function.address) {
    const bool is_exact = std::holds_alternative<FileLocation>(spec.location) || !binary.is_go;
    return std::vector{is_exact ? plan.address : past_stack_test(*binary.image, function)};
  }
  if (!spec.on_return) {
    const std::vector<Decoded> code = decode(*binary.image, {function.address, plan.address + 1});
    if (!code.empty() && code.back().address == plan.address) return std::vector{plan.address};
    return Error{EILSEQ, "it is not the start of an instruction", Cause::kNotInstructionBoundary};
  }
  if (plan.address != function.address) {
    return Error{EINVAL, "it is not a function's entry", Cause::kNotFunctionEntry};
  }
  if (auto returns = returns_of(binary, function)) {
    plan.returns = Event::Return::kAsArgument;
    return *std::move(returns);
  }
  if (!bears_kernel_return_probe(binary, function)) {
    return unsafe("it may end with a jump, and the kernel's return probe could kill this program");
  }
  plan.returns = Event::Return::kByKernel;
  return std::vector{plan.address};
}

}  // namespace

std::string_view UprobePlan::kind() const {
  if (returns == Event::Return::kNone) return "uprobe";
  return returns == Event::Return::kByKernel ? "uretprobe" : "uprobe-ret";
}

Result<std::optional<ImageAddress>> locate(const Binary& binary, const Location& location) {
  const std::optional<ImageAddress> nothing;
  if (const auto* file = std::get_if<FileLocation>(&location)) {
    if (file->file != binary.file) return nothing;
    if (file->counter_offset != 0) return Error{EINVAL, "A kernel uprobe takes no counter here"};
    const auto address = binary.image->address_of_offset(file->offset);
    if (!address) return unsafe(fmt::format("that offset of {} is not loaded", binary.name));
    return address;
  }
  if (const auto* global = std::get_if<AddressLocation>(&location)) {
    const std::uint64_t offset = global->address - binary.base.value;
    return offset < Binary::kMaxSize ? std::optional(ImageAddress{offset}) : nothing;
  }
  const auto& named = std::get<SymbolLocation>(location);
  if (!binary.fits(named)) return nothing;
  if (!named.scope.empty()) {
    if (named.module.empty()) return nothing;
    return Error{EINVAL, "A kernel uprobe takes a symbol, and no source file, line or marker"};
  }
  const auto symbol = binary.image->find(named.symbol);
  if (!symbol && named.module.empty() && symbol.error().cause == Cause::kUnknownSymbol) {
    return nothing;
  }
  UTRACEFS_TRY(symbol);
  if ((*symbol)->kind == Symbol::Kind::kIfunc) {
    return unsafe("it is an IFUNC; name the implementation that is in use");
  }
  return std::optional((*symbol)->address + named.offset);
}

Result<UprobePlan> plan_uprobe(const Binary& binary, ImageAddress address, const ProbeSpec& spec) {
  const Symbol* const function = binary.image->symbol_at(address);
  if (function == nullptr || function->kind == Symbol::Kind::kData ||
      binary.image->code(address).empty()) {
    return unsafe("it is not known to be in a function");
  }
  if (binary.may_meet_agent && !is_go_code(binary, address)) {
    return unsafe("in a Go program that is linked to glibc, only Go code can be probed");
  }
  UprobePlan plan;
  plan.address = address;
  const auto addresses = choose_sites(binary, *function, spec, plan);
  UTRACEFS_TRY(addresses);
  for (const ImageAddress at : *addresses) {
    const Result<std::uint64_t> offset = file_offset_for_probe(*binary.image, at);
    UTRACEFS_TRY(offset);
    UprobePlan::Site site = {at, *offset, {}};
    const bool is_entry = !spec.on_return && address == function->address;
    Result<std::string> arguments = site_arguments(binary, *function, site, spec, is_entry);
    UTRACEFS_TRY(arguments);
    site.arguments = *std::move(arguments);
    plan.sites.push_back(std::move(site));
  }
  return plan;
}

}  // namespace utracefs::probes::kernel
