#include "probes/ptrace/allocator.h"

#include <algorithm>
#include <map>

#include "probes/arch/patch.h"
#include "probes/arch/thread.h"
#include "probes/elf/call_frames.h"

namespace utracefs::probes {

Allocator::Allocator(std::shared_ptr<const Image> image, std::span<const ImageAddress> entries)
    : image_(std::move(image)), exported_(entries.begin(), entries.end()), entries_(exported_) {
  const CallFrames frames(image_->file());
  for (const CallFrames::Entry& entry : frames.entries()) functions_.push_back(entry.range);
  follow_entries();
  follow_calls();
}

const Range<ImageAddress>* Allocator::function_at(ImageAddress address) const {
  const auto next = std::ranges::upper_bound(functions_, address, {}, &Range<ImageAddress>::begin);
  return next != functions_.begin() && next[-1].contains(address) ? &next[-1] : nullptr;
}

bool Allocator::leads_to_another_module(ImageAddress target) const {
  return std::ranges::any_of(image_->file().sections(), [&](const ElfFile::Section& section) {
    return section.name.starts_with(".plt") &&
           target.value - section.header.sh_addr < section.header.sh_size;
  });
}

Allocator::Links Allocator::links_of(Range<ImageAddress> function) const {
  Links links;
  for (ImageAddress at = function.begin; at < function.end;) {
    const std::span<const std::uint8_t> code = image_->code(at);
    const std::optional<Instruction> instruction = decode_instruction(code);
    links.jumps_anywhere |= !instruction || instruction->kind == Instruction::Kind::kIndirectJump;
    if (!instruction) break;
    const ImageAddress target = instruction->target(at);
    at = at + instruction->length;
    if (instruction->relative_operand_offset != 0) {
      const Segment* segment = image_->file().segment_at(target);
      if (segment != nullptr && segment->writable && may_change_its_operand(code)) {
        links.changed_data.push_back(target);
      }
    } else if (instruction->has_branch_target && !function.contains(target) &&
               !leads_to_another_module(target)) {
      const Range<ImageAddress>* other = function_at(target);
      (instruction->is_call() ? links.called : links.jumped_to)
          .push_back(other != nullptr ? other->begin : target);
    }
  }
  return links;
}

void Allocator::follow_entries() {
  for (std::vector<ImageAddress> left(entries_.begin(), entries_.end());
       !left.empty() && entries_.size() <= kMostFunctions;) {
    const Range<ImageAddress>* function = function_at(left.back());
    left.pop_back();
    const Links links = function != nullptr ? links_of(*function) : Links{};
    // After a jump to an unknown place, no frame would show that the thread is in the allocator.
    is_opaque_ |= function == nullptr || links.jumps_anywhere;
    state_.insert(links.changed_data.begin(), links.changed_data.end());
    for (const ImageAddress next : links.jumped_to) {
      if (entries_.insert(next).second) left.push_back(next);
    }
  }
}

void Allocator::follow_calls() {
  reachable_ = entries_;
  std::multimap<ImageAddress, ImageAddress> callers;
  std::vector<ImageAddress> changing;
  for (std::vector<ImageAddress> left(entries_.begin(), entries_.end());
       !left.empty() && !is_opaque_; is_opaque_ = reachable_.size() > kMostFunctions) {
    const ImageAddress start = left.back();
    left.pop_back();
    const Range<ImageAddress>* function = function_at(start);
    const Links links = function != nullptr ? links_of(*function) : Links{};
    if (function == nullptr || !links.changed_data.empty()) changing.push_back(start);
    for (const std::vector<ImageAddress>* targets : {&links.called, &links.jumped_to}) {
      for (const ImageAddress next : *targets) {
        callers.emplace(next, start);
        if (reachable_.insert(next).second) left.push_back(next);
      }
    }
  }
  while (!changing.empty()) {
    const ImageAddress function = changing.back();
    changing.pop_back();
    if (!stateful_.insert(function).second) continue;
    for (auto [caller, end] = callers.equal_range(function); caller != end; ++caller) {
      changing.push_back(caller->second);
    }
  }
}

bool Allocator::is_in_entry(ImageAddress address) const {
  const Range<ImageAddress>* function = function_at(address);
  return function != nullptr && entries_.contains(function->begin);
}

bool Allocator::may_be_at_work(ImageAddress address) const {
  const Range<ImageAddress>* function = function_at(address);
  if (is_opaque_ || function == nullptr || reachable_.contains(function->begin)) return true;
  // A name of the implementation's: a sanitizer's checks share their state with its allocator.
  const Symbol* symbol = image_->symbol_at(address);
  if (symbol != nullptr && symbol->name.starts_with("__")) {
    return true;
  }
  const auto is_inner = [&](ImageAddress other) {
    return stateful_.contains(other) && !exported_.contains(other);
  };
  const Links links = links_of(*function);
  return std::ranges::any_of(links.called, is_inner) ||
         std::ranges::any_of(links.jumped_to, is_inner) ||
         std::ranges::any_of(links.changed_data,
                             [&](ImageAddress data) { return state_.contains(data); });
}

}  // namespace utracefs::probes
