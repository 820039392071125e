#include "probes/arch/x86_64/trampoline.h"

#include <cstring>

#include "probes/arch/x86_64/hit_frame.h"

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
constexpr int kRedZoneBytes = 128;
constexpr std::uint8_t kFiller = 0xcc;
static_assert(sizeof kPrologue - kAfterCall == agent::kTrampolineBodyOffset);
static_assert(sizeof(TrampolineHeader) % Trampoline::kAlignment == 0);

void put_word32(std::uint8_t* at, std::uint64_t value) {
  const auto word = static_cast<std::uint32_t>(value);
  std::memcpy(at, &word, sizeof word);
}

Patch long_jump(RemoteAddress from, RemoteAddress to) {
  Patch patch{from, PatchPlan::kJumpSize, {0xe9}};
  put_word32(&patch.bytes[1], to - (from + PatchPlan::kJumpSize));
  return patch;
}

}  // namespace

RemoteAddress Trampoline::body(RemoteAddress header) { return code(header) + sizeof kPrologue; }

Result<void> Trampoline::build(TrampolineHeader header, std::span<const std::uint8_t> displaced,
                               RemoteAddress at, AgentLinks links, std::vector<std::uint8_t>& out) {
  const auto relocated = relocate(displaced, header.address, body(at));
  if (!relocated) return relocated.error();
  const std::size_t size = sizeof header + sizeof kPrologue + relocated->bytes.size();
  header.size = static_cast<std::uint32_t>((size + kAlignment - 1) / kAlignment * kAlignment);

  const std::size_t start = out.size();
  out.resize(start + header.size, kFiller);
  std::memcpy(&out[start], &header, sizeof header);
  std::uint8_t* const prologue = &out[start + sizeof header];
  std::memcpy(prologue, kPrologue, sizeof kPrologue);
  prologue[kStackOperand] = static_cast<std::uint8_t>(8 * header.plan.pushes - kRedZoneBytes);
  std::memcpy(prologue + kTableOperand, &links.active_sites, sizeof links.active_sites);
  put_word32(prologue + kIndexOperand, header.index());
  if (header.hook() != agent::Hook::kNone) prologue[kSkipOperand] = 0;
  put_word32(prologue + kSiteOperand, header.site);
  put_word32(prologue + kEntryOperand, links.entry_slot - (code(at) + kAfterCall));
  std::memcpy(prologue + sizeof kPrologue, relocated->bytes.data(), relocated->bytes.size());
  return {};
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
