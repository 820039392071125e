#include "probes/elf/demangle.h"

#include <algorithm>
#include <charconv>
#include <csetjmp>

#define HAVE_DECL_BASENAME 1  // Else libiberty declares it again, differently.
#include <libiberty/demangle.h>

namespace utracefs::probes {
namespace {

constexpr std::size_t kMaxDemangledBytes = 16384;
/// Back-references can nest, so that a name grows exponentially with their number. The demangler
/// searches all of that for a parameter pack, without any output by which to stop it.
constexpr int kMaxBackReferences = 28;

bool may_hold_pack(std::string_view mangled) {
  return std::ranges::any_of(std::initializer_list<std::string_view>{"Dp", "sp", "sZ", "sP"},
                             [&](auto code) { return mangled.find(code) != mangled.npos; });
}

struct DemanglerOutput {
  std::string text;
  std::jmp_buf too_long;
};

/// The demanglers offer no way to stop them but a jump. They keep their state on the stack.
bool run_demangler(decltype(&rust_demangle_callback) demangler, const char* mangled,
                   DemanglerOutput& output) {
  output.text.clear();
  if (setjmp(output.too_long) != 0) return false;
  const auto append = [](const char* piece, std::size_t size, void* opaque) {
    auto& to = *static_cast<DemanglerOutput*>(opaque);
    if (to.text.size() + size > kMaxDemangledBytes) std::longjmp(to.too_long, 1);
    to.text.append(piece, size);
  };
  return demangler(mangled, DMGL_PARAMS | DMGL_TYPES, append, &output) != 0;
}

int count_back_references(std::string_view mangled) {
  int count = 0;
  bool open = false;
  for (const char c : mangled) {
    if (c == '_' && open) ++count;
    const bool in_number = (c >= '0' && c <= '9') || (c >= 'A' && c <= 'Z');
    open = c == 'S' || c == 'T' || (open && in_number);
  }
  return count;
}

/// Where the bracket is that pairs with the one at `close`, or npos.
std::size_t opening_parenthesis(std::string_view text, std::size_t close) {
  int depth = 0;
  for (std::size_t i = close + 1; i-- > 0;) {
    if (text[i] == ')') ++depth;
    if (text[i] == '(' && --depth == 0) return i;
  }
  return std::string_view::npos;
}

/// Only a template's name comes with a return type.
std::string_view without_return_type(std::string_view name) {
  if (!name.ends_with('>')) return name;
  std::size_t start = 0;
  int depth = 0;
  for (std::size_t i = 0; i < name.size() && !name.substr(i).starts_with("operator"); ++i) {
    if (name[i] == '<' || name[i] == '(') ++depth;
    if (name[i] == '>' || name[i] == ')') --depth;
    if (name[i] == ' ' && depth == 0) start = i + 1;
  }
  return name.substr(start);
}

}  // namespace

std::string demangle(std::string_view mangled) {
  if (!mangled.starts_with("_Z") && !mangled.starts_with("_R")) return {};
  DemanglerOutput output;
  const std::string whole(mangled);
  // Rust's older mangling is also valid as C++, so it comes first.
  const bool done =
      run_demangler(rust_demangle_callback, whole.c_str(), output) ||
      (mangled.starts_with("_Z") &&
       (count_back_references(mangled) <= kMaxBackReferences || !may_hold_pack(mangled)) &&
       run_demangler(cplus_demangle_v3_callback, whole.c_str(), output));
  return done ? output.text : "";
}

std::string qualified_name(std::string_view demangled) {
  const std::size_t close = demangled.rfind(')');
  if (close != std::string_view::npos && demangled.find("::", close) == std::string_view::npos) {
    demangled = demangled.substr(0, opening_parenthesis(demangled, close));
  }
  std::string name(without_return_type(demangled));
  for (std::size_t tag = 0; (tag = name.find("[abi:", tag)) != std::string::npos;) {
    const std::size_t end = name.find(']', tag);
    name.erase(tag, end == std::string::npos ? end : end + 1 - tag);
  }
  return name;
}

std::string_view global_identifier(std::string_view mangled) {
  if (!mangled.starts_with("_Z")) return {};
  mangled.remove_prefix(mangled.starts_with("_ZL") ? 3 : 2);
  std::size_t length = 0;
  const char* end = mangled.end();
  const char* identifier = std::from_chars(mangled.begin(), end, length).ptr;
  return std::string_view(identifier, end).substr(0, length);
}

std::string without_blanks(std::string_view name) {
  std::string text(name);
  std::erase_if(text, [](char c) { return c == ' ' || c == '\t'; });
  return text;
}

}  // namespace utracefs::probes
