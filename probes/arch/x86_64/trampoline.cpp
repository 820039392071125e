#include "probes/arch/x86_64/trampoline.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "probes/arch/x86_64/hit_frame.h"
#include "probes/arch/x86_64/known_registers.h"

namespace utracefs::probes {
namespace {

// clang-format off
constexpr std::uint8_t kPrologue[] = {
    0x48, 0x8d, 0x64, 0x24, 0,              // lea rsp, [rsp + 8 * pushes - 128]
    0x51,                                   // push rcx
    0x48, 0xb9, 0, 0, 0, 0, 0, 0, 0, 0,     // mov rcx, &utracefs_active_sites
    0x48, 0x8b, 0x09,                       // mov rcx, [rcx]
    0x0f, 0xb6, 0x89, 0, 0, 0, 0,           // movzx ecx, byte [rcx + index]
    0xe3, 26,                               // jrcxz plain; it leaves the flags alone
    0xb9, 0, 0, 0, 0,                       // mov ecx, site
    0xff, 0x15, 0, 0, 0, 0,                 // call [entry]
    0xe3, 13,                               // jrcxz plain
    0x59,                                   // pop rcx
    0x48, 0x8d, 0xa4, 0x24, 136, 0, 0, 0,   // lea rsp, [rsp + 136]; drops the return address too
    0xff, 0x64, 0x24, 0xf0,                 // jmp [rsp - 16]; see HitFrame::set_stub
    0x59,                                   // plain: pop rcx
    0x48, 0x8d, 0xa4, 0x24, 128, 0, 0, 0,   // lea rsp, [rsp + 128]
};
// clang-format on
constexpr std::size_t kStackOperand = 4;
constexpr std::size_t kTableOperand = 8;
constexpr std::size_t kIndexOperand = 22;
constexpr std::size_t kSkipOperand = 27;
constexpr std::size_t kSiteOperand = 29;
constexpr std::size_t kEntryOperand = 35;
constexpr std::size_t kAfterCall = 39;
constexpr std::size_t kCode = sizeof(TrampolineHeader);
constexpr std::size_t kBody = kCode + sizeof kPrologue;
constexpr int kRedZoneBytes = 128;
constexpr std::uint8_t kFiller = 0xcc;
/// A guest's prologue follows its address, as a trampoline's follows its header's.
constexpr std::uint8_t kOverAddress[] = {0xeb, sizeof(RemoteAddress)};
constexpr std::size_t kGuestPrologue = sizeof kOverAddress + sizeof(RemoteAddress);
static_assert(sizeof kPrologue - kAfterCall == agent::kTrampolineBodyOffset);
static_assert(sizeof(TrampolineHeader) % Trampoline::kAlignment == 0);

void put_word32(std::uint8_t* at, std::uint64_t value) {
  const auto word = static_cast<std::uint32_t>(value);
  std::memcpy(at, &word, sizeof word);
}

template <typename Word>
void add_to_word(std::uint8_t* at, std::uint64_t amount) {
  Word word = 0;
  std::memcpy(&word, at, sizeof word);
  word += static_cast<Word>(amount);
  std::memcpy(at, &word, sizeof word);
}

Patch long_jump(RemoteAddress from, RemoteAddress to) {
  Patch patch{from, PatchPlan::kJumpSize, {0xe9}};
  put_word32(&patch.bytes[1], to - (from + PatchPlan::kJumpSize));
  return patch;
}

/// Where an arena has the agent's entry for such a trampoline.
std::uint64_t entry_offset(agent::Hook hook) {
  return hook != agent::Hook::kNone ? offsetof(ArenaHeader, hook_entry)
                                    : offsetof(ArenaHeader, entry);
}

/// Writes what follows the displaced instructions of a hook that precedes a system call.
class SystemCallTail {
 public:
  SystemCallTail(RelocatedCode& code, RemoteAddress start, RemoteAddress entry_slot)
      : bytes_(code.bytes), links_(code.links), start_(start), entry_slot_(entry_slot) {}

  void write(agent::Hook hook, RemoteAddress call) {
    const RemoteAddress after = call + kSystemCallSize;
    call_agent(hook, call);
    // By CallAction, and again without touching the flags.
    emit({0xe3, 2 + kRestoreSize + PatchPlan::kJumpSize});    // jrcxz make
    emit({0xe2, 2 * (kRestoreSize + PatchPlan::kJumpSize)});  // loop follow
    go_on_at(after);
    go_on_at(call);  // make
    restore();       // follow
    emit({0x0f, 0x05});
    call_agent(agent::Hook::kAfterClone, after);
    go_on_at(after);
  }

 private:
  static constexpr std::uint8_t kRestoreSize = 9;
  static constexpr std::uint8_t kCallSize = 17;

  RemoteAddress here() const { return start_ + bytes_.size(); }
  void emit(std::initializer_list<std::uint8_t> code) {
    for (const std::uint8_t byte : code) bytes_.push_back(byte);
  }
  void emit_word(std::uint64_t value, int size) {
    for (int i = 0; i < size; ++i) bytes_.push_back(static_cast<std::uint8_t>(value >> 8 * i));
  }
  /// For the last `size` bytes.
  void link(Link::Kind kind, std::size_t size) {
    links_.push_back({static_cast<std::uint16_t>(bytes_.size() - size), kind});
  }

  /// Unwinders look for `origin` as far before the return address as a header's `address` is.
  void call_agent(agent::Hook hook, RemoteAddress origin) {
    constexpr std::uint8_t kGap = kAfterCall - kCallSize;
    emit({0xeb, sizeof origin + kGap});  // jmp
    emit_word(origin.value, sizeof origin);
    link(Link::Kind::kInModule, sizeof origin);
    bytes_.resize(bytes_.size() + kGap, kFiller);
    emit({0x48, 0x8d, 0x64, 0x24, 0x80, 0x51, 0xb9});  // lea rsp, [rsp - 128]; push rcx; mov ecx
    emit_word(static_cast<std::uint64_t>(hook) << agent::kHookShift, 4);
    emit({0xff, 0x15});  // call [entry]
    emit_word(entry_slot_ - (here() + 4), 4);
    link(Link::Kind::kToArena, 4);
  }
  void restore() { emit({0x59, 0x48, 0x8d, 0xa4, 0x24, 128, 0, 0, 0}); }  // as in the prologue
  void go_on_at(RemoteAddress address) {
    restore();
    for (const std::uint8_t byte : long_jump(here(), address).bytes) bytes_.push_back(byte);
    link(Link::Kind::kToModule, 4);
  }

  std::vector<std::uint8_t>& bytes_;
  std::vector<Link>& links_;
  RemoteAddress start_;
  RemoteAddress entry_slot_;
};

}  // namespace

RemoteAddress Trampoline::body(RemoteAddress header) { return code(header) + sizeof kPrologue; }

Gaps Trampoline::gaps(const PatchPlan& plan) {
  return {plan.guests, kGuestPrologue + sizeof kPrologue};
}

std::vector<TrampolineHeader::Guest> TrampolineHeader::guests(
    std::span<const std::uint8_t> whole) const {
  const std::size_t table = guest_count * sizeof(Guest);
  if (table == 0 || table > size || size > whole.size()) return {};
  std::vector<Guest> found(guest_count);
  std::memcpy(found.data(), &whole[size - table], table);
  return found;
}

PatchPlan TrampolineHeader::plan(std::span<const Guest> guests) const {
  PatchPlan plan{0, {address.value}, relay_offset, skipped, pushes, length, several};
  for (const Guest guest : guests) plan.guests |= std::uint64_t{1} << guest.distance % 64;
  return plan;
}

Result<Blueprint> Blueprint::draw(std::uint64_t fingerprint, const PatchPlan& plan,
                                  agent::Hook hook, std::span<const std::uint8_t> displaced) {
  const RemoteAddress at{plan.site.value};
  const Gaps gaps = Trampoline::gaps(plan);
  auto body = relocate(displaced, at, Trampoline::body(at), gaps);
  UTRACEFS_TRY(body);
  if (agent::precedes_system_call(hook)) {
    body->bytes.resize(body->exit);
    std::erase_if(body->links, [&](Link link) { return link.offset >= body->exit; });
    SystemCallTail(*body, Trampoline::body(at), at + entry_offset(hook))
        .write(hook, at + displaced.size());
  }

  constexpr std::size_t kAlignment = Trampoline::kAlignment;
  const auto guests = static_cast<std::size_t>(std::popcount(plan.guests));
  const std::size_t used = kBody + body->bytes.size() + guests * sizeof(TrampolineHeader::Guest);
  const std::size_t size = (used + kAlignment - 1) / kAlignment * kAlignment;
  Blueprint blueprint;
  blueprint.fingerprint_ = fingerprint;
  blueprint.plan_ = plan;
  blueprint.hook_ = hook;
  blueprint.body_.resize(size - kBody, kFiller);
  std::ranges::copy(body->bytes, blueprint.body_.begin());

  const auto site = static_cast<std::int64_t>(plan.site.value);
  blueprint.referenced_ = {site, site};
  for (Link& link : body->links) {
    link.offset += kBody;
    if (link.kind != Link::Kind::kToModule) continue;
    std::int32_t distance = 0;
    std::memcpy(&distance, &blueprint.body_[link.offset - kBody], sizeof distance);
    blueprint.referenced_.add({site + distance, site + distance});
  }
  blueprint.links_ = std::move(body->links);
  std::size_t guests_found = 0;
  for (const auto [original, relocated] : body->origins) {
    if (original == 0 || !gaps.is_before(original)) continue;
    blueprint.add_guest(kBody + relocated, plan.site + original);
    ++guests_found;
  }
  if (guests_found != guests) {
    return Error{EILSEQ, "a site is not the start of an instruction",
                 Cause::kNotInstructionBoundary};
  }
  return blueprint;
}

void Blueprint::add_guest(std::size_t offset, ImageAddress guest) {
  const std::size_t prologue = offset + kGuestPrologue;
  std::uint8_t* const gap = &body_[offset - kBody];
  std::memcpy(gap, kOverAddress, sizeof kOverAddress);
  std::memcpy(gap + sizeof kOverAddress, &guest.value, sizeof guest.value);
  std::memcpy(gap + kGuestPrologue, kPrologue, sizeof kPrologue);
  gap[kGuestPrologue + kStackOperand] = static_cast<std::uint8_t>(-kRedZoneBytes);
  put_word32(gap + kGuestPrologue + kEntryOperand,
             offsetof(ArenaHeader, entry) - (prologue + kAfterCall));
  const auto link = [this](std::size_t at, Link::Kind kind) {
    links_.push_back({static_cast<std::uint16_t>(at), kind});
  };
  link(offset + sizeof kOverAddress, Link::Kind::kInModule);
  link(prologue + kTableOperand, Link::Kind::kInAgent);
  link(prologue + kEntryOperand, Link::Kind::kToArena);
}

std::size_t Blueprint::size() const { return kBody + body_.size(); }

bool Blueprint::reaches(RemoteAddress at, std::uint64_t bias) const {
  return referenced_.is_within_reach(at, bias);
}

bool References::is_within_reach(RemoteAddress from, std::uint64_t bias) const {
  return within_reach(from, {bias + static_cast<std::uint64_t>(lowest)}) &&
         within_reach(from, {bias + static_cast<std::uint64_t>(highest)});
}

void Blueprint::add_links(std::size_t offset, std::vector<Link>& links) const {
  const auto add = [&](std::size_t at, Link::Kind kind) {
    links.push_back({static_cast<std::uint16_t>(offset + at), kind});
  };
  add(offsetof(TrampolineHeader, load), Link::Kind::kInModule);
  add(offsetof(TrampolineHeader, address), Link::Kind::kInModule);
  add(kCode + kTableOperand, Link::Kind::kInAgent);
  for (const Link link : links_) add(link.offset, link.kind);
}

void Shift::apply(std::span<std::uint8_t> trampolines, std::span<const Link> links) const {
  for (const auto [offset, kind] : links) {
    if (kind == Link::Kind::kToModule) {
      add_to_word<std::uint32_t>(&trampolines[offset], module - arena);
    } else if (kind != Link::Kind::kToArena) {
      add_to_word<std::uint64_t>(&trampolines[offset],
                                 kind == Link::Kind::kInAgent ? agent : module);
    }
  }
}

Patch Shift::apply(Patch patch) const {
  patch.address = patch.address + module;
  if (patch.size == PatchPlan::kJumpSize)
    add_to_word<std::uint32_t>(&patch.bytes[1], arena - module);
  return patch;
}

void Blueprint::build(const Setting& setting, std::vector<std::uint8_t>& out) const {
  out.resize(out.size() + size());
  std::uint8_t* const start = &out[out.size() - size()];
  const std::uint32_t kind = static_cast<std::uint32_t>(hook_) << agent::kHookShift;
  const TrampolineHeader header{TrampolineHeader::load_of(fingerprint_, setting.bias),
                                kind + setting.index,
                                static_cast<std::uint16_t>(size()),
                                plan_.relay_offset,
                                plan_.skipped,
                                plan_.pushes,
                                plan_.length,
                                plan_.several,
                                static_cast<std::uint32_t>(setting.guest_indexes.size()),
                                {plan_.site.value + setting.bias}};
  std::memcpy(start, &header, sizeof header);

  const std::uint64_t to_arena = setting.arena - setting.at;
  const bool hooks_call = agent::precedes_system_call(hook_);
  std::uint8_t* const prologue = start + kCode;
  std::memcpy(prologue, kPrologue, sizeof kPrologue);
  prologue[kStackOperand] = static_cast<std::uint8_t>(8 * plan_.pushes - kRedZoneBytes);
  if (hook_ != agent::Hook::kNone && !hooks_call) prologue[kSkipOperand] = 0;
  add_to_word<std::uint64_t>(prologue + kTableOperand, setting.active_sites.value);
  put_word32(prologue + kIndexOperand, setting.index);
  put_word32(prologue + kSiteOperand, hooks_call ? setting.index : header.site);
  put_word32(prologue + kEntryOperand, to_arena + entry_offset(hook_) - (kCode + kAfterCall));

  std::ranges::copy(body_, start + kBody);
  std::uint8_t* table = start + size() - header.guest_count * sizeof(TrampolineHeader::Guest);
  auto index = setting.guest_indexes.begin();
  std::uint64_t guests_left = plan_.guests;
  const auto fill_in_guest = [&](std::uint8_t* its_prologue) {
    put_word32(its_prologue + kIndexOperand, *index);
    put_word32(its_prologue + kSiteOperand, *index);
    const TrampolineHeader::Guest guest{*index++,
                                        static_cast<std::uint32_t>(std::countr_zero(guests_left))};
    std::memcpy(table, &guest, sizeof guest);
    table += sizeof guest;
    guests_left &= guests_left - 1;
  };
  const std::uint64_t to_module = plan_.site.value + setting.bias - setting.at.value;
  for (const auto [offset, kind] : links_) {
    if (kind == Link::Kind::kInModule) {
      add_to_word<std::uint64_t>(start + offset, setting.bias);
    } else if (kind == Link::Kind::kInAgent) {
      add_to_word<std::uint64_t>(start + offset, setting.active_sites.value);
      fill_in_guest(start + offset - kTableOperand);
    } else {
      add_to_word<std::uint32_t>(start + offset,
                                 kind == Link::Kind::kToArena ? to_arena : to_module);
    }
  }
}

bool within_reach(RemoteAddress from, RemoteAddress to) {
  constexpr std::uint64_t kReach = (std::uint64_t{1} << 31) - 4096;
  return (from < to ? to - from : from - to) < kReach;
}

Patch site_patch(const PatchPlan& plan, std::uint64_t bias, RemoteAddress header) {
  const RemoteAddress at{plan.patch().begin.value + bias};
  if (plan.relay_offset == 0) return long_jump(at, Trampoline::code(header));
  const auto distance = static_cast<std::uint8_t>(plan.relay_offset - PatchPlan::kShortJumpSize);
  return {at, PatchPlan::kShortJumpSize, {0xeb, distance}};
}

Patch relay_patch(const PatchPlan& plan, std::uint64_t bias, RemoteAddress header) {
  return long_jump({plan.relay().begin.value + bias}, Trampoline::code(header));
}

}  // namespace utracefs::probes
