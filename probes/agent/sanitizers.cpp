// AddressSanitizer's check of the link order passes over a module that has no name.

#include "probes/agent/sanitizers.h"

#include "probes/agent/imports.h"
#include "probes/agent/survey.h"
#include "probes/libc/link_map.h"

namespace utracefs::agent {
namespace {

/// These are used before the constructor has mapped the zeroed variables.
[[gnu::section(".data")]] char* hidden_name;
[[gnu::section(".data")]] bool sanitizer_started;
[[gnu::section(".data")]] char no_name[1];

void hide_name(link_map& agent) {
  if (&imported::start_address_sanitizer == nullptr || sanitizer_started ||
      hidden_name != nullptr) {
    return;
  }
  hidden_name = agent.l_name;
  agent.l_name = no_name;
}

/// A sanitizer that starts before the agent's constructor asks for its options just before its
/// check. The answer is that of whatever function the agent's own has displaced.
const char* pass_on_options(std::string_view function) {
  link_map* const agent = find_own_module();
  if (agent == nullptr) return "";
  hide_name(*agent);
  const std::uint64_t next = libc::find_next_function(*agent, function);
  return next != 0 ? reinterpret_cast<const char* (*)()>(next)() : "";
}

}  // namespace

void start_sanitizer() {
  if (&imported::start_address_sanitizer == nullptr) return;
  link_map& agent = *find_own_module();
  hide_name(agent);
  imported::start_address_sanitizer();
  sanitizer_started = true;
  agent.l_name = hidden_name;
}

// It asks for both, so a program may define either for itself.
[[gnu::visibility("default")]] const char* address_options() asm("__asan_default_options");
[[gnu::visibility("default")]] const char* leak_options() asm("__lsan_default_options");

const char* address_options() { return pass_on_options("__asan_default_options"); }
const char* leak_options() { return pass_on_options("__lsan_default_options"); }

}  // namespace utracefs::agent
