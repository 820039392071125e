#include "probes/engine/bind/fetch_program.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "probes/arch/agent.h"
#include "probes/arch/source.h"
#include "probes/engine/bind/value_fetch.h"
#include "probes/engine/modules/study.h"

namespace utracefs::probes {
namespace {

using agent::FetchOp;
using agent::HitFrame;

static_assert(kMaxDataBytes == agent::kMaxDataSize);
static_assert(static_cast<int>(FetchArg::Store::kStringArray) ==
              static_cast<int>(FetchOp::Store::kStringArray));

constexpr std::uint32_t kStringWord = 4;

bool is_string(const FetchArg& arg) {
  return arg.source == FetchArg::Source::kComm || arg.source == FetchArg::Source::kText ||
         arg.store == FetchArg::Store::kString || arg.store == FetchArg::Store::kStringArray;
}

std::uint32_t item_count(const FetchArg& arg) {
  const bool is_array =
      arg.store == FetchArg::Store::kMemory || arg.store == FetchArg::Store::kStringArray;
  return is_array && arg.source != FetchArg::Source::kComm && arg.source != FetchArg::Source::kText
             ? arg.count
             : 1;
}

std::uint32_t fixed_size(const FetchArg& arg) {
  return item_count(arg) * (is_string(arg) ? kStringWord : arg.size);
}

Result<void> check_argument(const FetchArg& arg, bool on_return) {
  if (arg.loads.size() > kMaxLoads) {
    return Error{E2BIG, fmt::format("an argument may follow at most {} pointers", kMaxLoads)};
  }
  if (arg.text.size() >= kMaxDataBytes) return Error{E2BIG, "an argument's text is too long"};
  if (arg.count == 0 || (!is_string(arg) && (!std::has_single_bit(arg.size) || arg.size > 8)) ||
      arg.bit_width + arg.bit_offset > 64 || arg.reg > Register::kOrigAx) {
    return Error{EINVAL, "an argument has an impossible size or register"};
  }
  if (arg.source == FetchArg::Source::kVector && arg.number >= convention::kVectorRegisters) {
    return Error{EINVAL, "there is no such vector register"};
  }
  if (arg.source == FetchArg::Source::kArgument && arg.number == 0) {
    return Error{EINVAL, "arguments are numbered from 1"};
  }
  if (arg.source == FetchArg::Source::kReturnValue && !on_return) {
    return Error{EINVAL, "only a return probe has a return value"};
  }
  const bool is_whole_word = arg.store == FetchArg::Store::kValue && arg.size == 8 &&
                             arg.loads.empty() && arg.bit_width == 0;
  if (arg.source == FetchArg::Source::kDuration && (!on_return || !is_whole_word)) {
    return Error{EINVAL, "a duration is a value of 8 bytes, in a return probe"};
  }
  if (arg.source == FetchArg::Source::kCaller && on_return) {
    return Error{EINVAL, "a return probe's caller is its hit's return address"};
  }
  return {};
}

template <typename T>
void append_bytes(std::vector<std::uint8_t>& out, std::span<const T> items) {
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(items.data());
  out.insert(out.end(), bytes, bytes + items.size_bytes());
}

class FetchCompiler {
 public:
  FetchCompiler(const HitSpec& spec, ProgramAddress site, const Program& program,
                const FileNumberOf& file_of)
      : spec_(spec), site_(site), program_(program), file_of_(file_of) {}

  Result<FetchProgram> compile() {
    std::uint32_t at = 0;
    for (const FetchArg& arg : spec_.args) {
      FetchOp op{FetchOp::Source::kImmediate,
                 static_cast<FetchOp::Store>(arg.store),
                 0,
                 arg.size,
                 static_cast<std::uint8_t>(item_count(arg)),
                 arg.bit_width,
                 arg.bit_offset,
                 0,
                 static_cast<std::uint16_t>(at),
                 0,
                 static_cast<std::uint32_t>(extras_.size()),
                 arg.number,
                 arg.offset};
      const Binary& binary = *program_.modules[site_.module].binary;
      const Value* value = spec_.study ? spec_.study->value(arg, binary, site_.address) : nullptr;
      UTRACEFS_TRY(value != nullptr ? add_value(arg, *value, op) : add_as_written(arg, op));
      ops_.push_back(op);
      at += fixed_size(arg);
    }
    return link();
  }

 private:
  Result<void> add_as_written(const FetchArg& arg, FetchOp& op) {
    if (arg.source == FetchArg::Source::kVector) {
      return add_value(arg, {{}, Formula::in_vector(arg.number, 0)}, op);
    }
    const auto first_load = set_source(arg, op);
    UTRACEFS_TRY(first_load);
    if (op.source == FetchOp::Source::kComm || op.source == FetchOp::Source::kText) return {};
    append_bytes<std::int64_t>(extras_, *first_load);
    append_bytes<std::int64_t>(extras_, arg.loads);
    op.loads = static_cast<std::uint8_t>(first_load->size() + arg.loads.size());
    return {};
  }

  Result<void> add_value(const FetchArg& arg, const Value& value, FetchOp& op) {
    using Op = agent::Step::Op;
    auto fetch = plan_value_fetch(arg, value, [this](std::uint64_t what) { return save(what); });
    UTRACEFS_TRY(fetch);
    op.store = fetch->store;
    op.offset = fetch->offset;
    op.loads = static_cast<std::uint8_t>(fetch->loads.size());
    append_bytes<std::int64_t>(extras_, fetch->loads);
    if (fetch->steps.size() == 1 && fetch->steps[0].op == Op::kRegister) {
      set_register(static_cast<Register>(fetch->steps[0].number), op);
      return {};
    }
    for (agent::Step& step : fetch->steps) {
      if (step.op != Op::kAddress) continue;
      const ProgramAddress address = live_copy_of({step.number});
      step = {Op::kAddress, file_of_(address.module), address.address.value};
    }
    op.source = FetchOp::Source::kFormula;
    op.number = fetch->steps.size();
    append_bytes<agent::Step>(extras_, fetch->steps);
    return {};
  }

  /// A library's variable that the executable uses has been copied there.
  ProgramAddress live_copy_of(ImageAddress address) const {
    const Symbol* symbol = program_.modules[site_.module].image().symbol_at(address);
    if (symbol != nullptr && symbol->global && symbol->kind == Symbol::Kind::kData) {
      if (const auto live = resolve_data(symbol->name, site_.module, program_);
          live && live->module != site_.module) {
        return {live->module, live->address + (address - symbol->address)};
      }
    }
    return {site_.module, address};
  }

  /// Has a word saved at the entry, and returns its position.
  std::size_t save(std::uint64_t what) {
    const std::size_t position = std::ranges::find(saved_, what) - saved_.begin();
    if (position == saved_.size()) saved_.push_back(what);
    return position;
  }

  /// Returns a load that must come before the argument's own, if there is one.
  Result<std::vector<std::int64_t>> set_source(const FetchArg& arg, FetchOp& op) {
    switch (arg.source) {
      case FetchArg::Source::kRegister:
        set_register(arg.reg, op);
        break;
      case FetchArg::Source::kReturnValue:
        set_register(HitFrame::kResult, op);
        break;
      case FetchArg::Source::kArgument:
        return set_argument(arg.number, op);
      case FetchArg::Source::kDuration:
        set_saved(agent::ProbeRecord::kEntryStamp, op);
        break;
      case FetchArg::Source::kCaller:
        op.source = FetchOp::Source::kCaller;
        break;
      case FetchArg::Source::kCpuTime:
        op.source = FetchOp::Source::kCpuTime;
        break;
      case FetchArg::Source::kImmediate:
        break;
      case FetchArg::Source::kFaults:
        op.source = FetchOp::Source::kFaults;
        break;
      case FetchArg::Source::kVector:
      case FetchArg::Source::kExpression:
      case FetchArg::Source::kParameters:
        return Error{EINVAL, "an argument has not been found in the source"};
      case FetchArg::Source::kSymbol: {
        const auto address = resolve_data(arg.text, site_.module, program_);
        if (!address) return address.error();
        set_address({address->module, address->address + arg.number}, op);
        break;
      }
      case FetchArg::Source::kFileOffset:
        set_address({site_.module, address_of_offset(arg.number)}, op);
        break;
      case FetchArg::Source::kComm:
        op.source = FetchOp::Source::kComm;
        break;
      case FetchArg::Source::kText:
        op.source = FetchOp::Source::kText;
        op.number = arg.text.size();
        append_bytes<char>(extras_, arg.text);
        extras_.resize(agent::padded(static_cast<std::uint32_t>(extras_.size() + 1)));
        break;
    }
    return std::vector<std::int64_t>();
  }

  void set_address(ProgramAddress address, FetchOp& op) const {
    op.source = FetchOp::Source::kAddress;
    op.file = static_cast<std::uint16_t>(file_of_(address.module));
    op.number = address.address.value;
  }

  static void set_register(Register reg, FetchOp& op) {
    if (const auto value = HitFrame::fixed_value(reg)) {
      op.number = *value;
    } else {
      op.source = FetchOp::Source::kRegister;
      op.index = static_cast<std::uint8_t>(reg);
    }
  }

  void set_saved(std::uint64_t number, FetchOp& op) {
    op.source = FetchOp::Source::kSaved;
    op.index = static_cast<std::uint8_t>(save(number));
  }

  std::vector<std::int64_t> set_argument(std::uint64_t number, FetchOp& op) {
    if (spec_.on_return) {
      set_saved(number, op);
      return {};
    }
    if (number <= HitFrame::kRegisterArguments) {
      set_register(HitFrame::argument_register(number), op);
      return {};
    }
    set_register(Register::kSp, op);
    return {static_cast<std::int64_t>(HitFrame::argument_offset(number))};
  }

  /// Linux counts from the probed instruction, as if the whole file were mapped in one piece.
  /// That is right only for offsets in its segment, and is kept for those that are in none.
  ImageAddress address_of_offset(std::uint64_t offset) const {
    const Image& image = program_.modules[site_.module].image();
    if (const auto address = image.address_of_offset(offset)) return *address;
    for (const Segment& segment : image.segments()) {
      if (segment.range.contains(site_.address))
        return segment.range.begin - segment.file_offset + offset;
    }
    return {};
  }

  FetchProgram link() {
    FetchProgram program;
    program.saved_count = static_cast<std::uint32_t>(saved_.size());
    program.saves_only_stamp = saved_ == std::vector{agent::ProbeRecord::kEntryStamp};
    for (FetchOp& op : ops_) {
      op.extra += sizeof(agent::ProbeRecord) + std::span(ops_).size_bytes() +
                  std::span(saved_).size_bytes();
      program.complex = program.complex || op.source != FetchOp::Source::kRegister ||
                        op.index == static_cast<std::uint8_t>(Register::kIp) || op.loads != 0 ||
                        op.store != FetchOp::Store::kValue || op.bit_width != 0;
      program.quick =
          program.quick && !program.complex && HitFrame::is_saved_first(Register{op.index});
    }
    append_bytes<FetchOp>(program.bytes, ops_);
    append_bytes<std::uint64_t>(program.bytes, saved_);
    append_bytes<std::uint8_t>(program.bytes, extras_);
    return program;
  }

  const HitSpec& spec_;
  ProgramAddress site_;
  const Program& program_;
  const FileNumberOf& file_of_;
  std::vector<FetchOp> ops_;
  std::vector<std::uint64_t> saved_;
  std::vector<std::uint8_t> extras_;
};

}  // namespace

Result<DataLayout> lay_out(const HitSpec& spec) {
  if (spec.args.size() > kMaxArgs) {
    return Error{E2BIG, fmt::format("a probe may have at most {} arguments", kMaxArgs)};
  }
  if (spec.max_active > kMaxActiveLimit) {
    return Error{E2BIG, fmt::format("a probe may follow at most {} calls", kMaxActiveLimit)};
  }
  DataLayout layout;
  for (const FetchArg& arg : spec.args) {
    UTRACEFS_TRY(check_argument(arg, spec.on_return));
    for (std::uint32_t i = 0; is_string(arg) && i < item_count(arg); ++i) {
      layout.strings.push_back(static_cast<std::uint16_t>(layout.fixed_size + i * kStringWord));
    }
    if (arg.source == FetchArg::Source::kDuration) {
      layout.durations.push_back(static_cast<std::uint16_t>(layout.fixed_size));
    }
    layout.fixed_size += fixed_size(arg);
  }
  if (layout.fixed_size > kMaxFixedBytes) {
    return Error{E2BIG,
                 fmt::format("a probe's arguments may take at most {} bytes", kMaxFixedBytes)};
  }
  return layout;
}

Result<FetchProgram> compile_fetches(const HitSpec& spec, ProgramAddress site,
                                     const Program& program, const FileNumberOf& file_of) {
  return FetchCompiler(spec, site, program, file_of).compile();
}

}  // namespace utracefs::probes
