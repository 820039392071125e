#include "probes/agent/environment.h"

#include <elf.h>

#include <cerrno>

#include "probes/agent/imports.h"
#include "probes/agent/process.h"
#include "probes/libc/raw_file.h"

namespace utracefs::agent {
namespace {

constexpr std::string_view kPreload = "LD_PRELOAD=";
constexpr std::string_view kAddress = "UTRACEFS_ADDRESS=";
/// The last appended entry. Its value is a digit for the mood, and then the address.
constexpr std::string_view kAppended = "UTRACEFS_APPENDED=";
constexpr std::size_t kAppendedRoom = 128;
constexpr std::string_view kAgentFile = "libutracefs-agent.so";

/// What follows `start` in the entry, or null.
const char* value_of(const char* entry, std::string_view start) {
  for (const char c : start) {
    if (*entry++ != c) return nullptr;
  }
  return entry;
}

/// Calls `visit` with each item of a value of LD_PRELOAD, and whether it names an agent.
template <typename Visit>
void for_each_preload(std::string_view list, Visit visit) {
  while (!list.empty()) {
    const std::string_view item = libc::take_item(list, ": ");
    if (!item.empty()) visit(item, libc::file_name(item) == kAgentFile);
  }
}

/// Writes an entry for LD_PRELOAD with all but agents, and then `last`. Returns whether it has any.
bool write_preload(char* entry, std::string_view list, std::string_view last) {
  libc::TextBuilder text(entry);
  text << kPreload;
  std::string_view separator;
  const auto add = [&](std::string_view item, bool skip) {
    if (skip) return;
    text << separator << item;
    separator = ":";
  };
  for_each_preload(list, add);
  add(last, last.empty());
  return !separator.empty();
}

/// Erases an entry's text, which /proc would show, and takes it out of `environ`. That is a copy of
/// the first list if an earlier constructor has called setenv.
void erase_entry(char*& entry) {
  char* const text = entry;
  entry = nullptr;
  machine::fill_bytes(text, 0, std::string_view(text).size());
  char** kept = &imported::environment != nullptr ? imported::environment : nullptr;
  if (kept == nullptr) return;
  for (char** other = kept; *other != nullptr; ++other) {
    if (*other != text) *kept++ = *other;
  }
  *kept = nullptr;
}

}  // namespace

bool take_invitation(char** environment, Invitation& invitation) {
  const char* address = nullptr;
  std::size_t count = 0;
  for (; environment != nullptr && environment[count] != nullptr; ++count) {
    if (address == nullptr) address = value_of(environment[count], kAddress);
  }
  const char* const appended = count >= 2 ? value_of(environment[count - 1], kAppended) : nullptr;
  if (appended == nullptr || appended[0] == '\0') {
    invitation.mood = Patience::Mood::kHopeful;
    return address != nullptr && invitation.address.parse(address);
  }
  invitation.mood = static_cast<Patience::Mood>(appended[0] - '0');
  const bool valid = invitation.address.parse(appended + 1);
  erase_entry(environment[count - 1]);
  if (value_of(environment[count - 2], kPreload) != nullptr) {
    erase_entry(environment[count - 2]);
    // Some runtimes look for the auxiliary vector behind the list's end. The two words that have
    // become free make one entry of it.
    environment[count - 1] = reinterpret_cast<char*>(AT_IGNORE);
  }
  return valid;
}

bool PointerCheck::can_read(const void* address) {
  const std::uint64_t page = reinterpret_cast<std::uint64_t>(address) / kPageSize;
  if (trusting_) return true;
  if (page == 0) return false;
  for (const std::uint64_t known : pages_) {
    if (known == page) return true;
  }
  // The kernel copies the set before it rejects the operation.
  constexpr int kNoOperation = -1;
  if (system_call(SYS_rt_sigprocmask, kNoOperation, page * kPageSize, nullptr,
                  sizeof(std::uint64_t)) != -EINVAL) {
    return false;
  }
  pages_[checks_++ % kRemembered] = page;
  return true;
}

bool PointerCheck::can_read_text(const char* text) {
  while (can_read(text)) {
    do {
      if (*text++ == '\0') return true;
    } while (reinterpret_cast<std::uint64_t>(text) % kPageSize != 0);
  }
  return false;
}

GivenEnvironment::GivenEnvironment(char* const* entries, PointerCheck& check) : entries_(entries) {
  for (; entries != nullptr; ++count_) {
    const auto* const pointer = reinterpret_cast<const char*>(entries + count_);
    if (!check.can_read(pointer) || !check.can_read(pointer + sizeof(char*) - 1)) return;
    const char* const entry = entries[count_];
    if (entry == nullptr) break;
    if (!check.can_read_text(entry)) return;
    // Of two entries, the loader takes the last and the agent the first.
    if (const char* const value = value_of(entry, kPreload)) {
      preload_entry_ = entry;
      preload_ = value;
    }
    if (address_ == nullptr) address_ = value_of(entry, kAddress);
    only_lists_ |= value_of(entry, "LD_TRACE_LOADED_OBJECTS=") != nullptr;
  }
  for_each_preload(preload_, [this](std::string_view item, bool is_agent) {
    if (is_agent) agent_ = item;
  });
  readable_ = true;
}

std::size_t GivenEnvironment::room_for(std::string_view agent) const {
  return (count_ + 3) * sizeof(char*) + kAppendedRoom + kPreload.size() + preload_.size() +
         agent.size() + 2;
}

char* const* GivenEnvironment::without_agent(void* room) const {
  auto* const list = static_cast<char**>(room);
  auto* const preload = reinterpret_cast<char*>(list + count_ + 1);
  char** end = list;
  for (std::size_t i = 0; i < count_; ++i) {
    if (entries_[i] == preload_entry_ && !agent_.empty()) {
      if (write_preload(preload, preload_, {})) *end++ = preload;
    } else if (value_of(entries_[i], kAddress) == nullptr) {
      *end++ = entries_[i];
    }
  }
  *end = nullptr;
  return list;
}

char* const* GivenEnvironment::with_agent(void* room, std::string_view agent,
                                          const Invitation& invitation) const {
  auto* const list = static_cast<char**>(room);
  auto* const appended = reinterpret_cast<char*>(list + count_ + 3);
  char* const preload = appended + kAppendedRoom;
  const EngineAddress& address = invitation.address;
  libc::TextBuilder(appended) << kAppended << static_cast<std::uint32_t>(invitation.mood)
                              << std::string_view(address.name, sizeof address.name) << ":"
                              << std::string_view(address.token, sizeof address.token) << ":"
                              << address.uid << ":" << address.filters;
  write_preload(preload, preload_, agent);
  for (std::size_t i = 0; i < count_; ++i) list[i] = entries_[i];
  list[count_] = preload;
  list[count_ + 1] = appended;
  list[count_ + 2] = nullptr;
  return list;
}

}  // namespace utracefs::agent
