#include "probes/engine/modules/function_lister.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "probes/base/text.h"
#include "probes/code/planner.h"
#include "probes/elf/regular_file.h"

namespace utracefs::probes {
namespace {

std::uint64_t file_offset_of(const Image& image, ImageAddress address) {
  for (const Segment& segment : image.segments()) {
    if (segment.range.contains(address)) {
      return address.value - segment.range.begin.value + segment.file_offset;
    }
  }
  return 0;
}

ListedFunction judge_function(const CodeMap& code, const Symbol& symbol) {
  ListedFunction function;
  function.name = symbol.name;
  function.file_offset = file_offset_of(code.image(), symbol.address);
  // A probe goes to the implementation that the target's loader picks.
  if (symbol.kind == Symbol::Kind::kIfunc) return function;

  const auto nowhere = [](Range<ImageAddress> /*bytes*/) { return false; };
  if (const auto plan = plan_patch(code, symbol.address, {nowhere, nowhere}); !plan) {
    function.takes_entry_probe = function.takes_return_probe = false;
    function.reason = plan.error().message;
  } else if (const Result<void> safe = code.check_return_probe(symbol.address); !safe) {
    function.takes_return_probe = false;
    function.reason = safe.error().message;
  }
  return function;
}

}  // namespace

FunctionList list_functions(const CodeMap& code, std::string module) {
  const auto symbols = code.image().symbols();
  FunctionList list = {std::move(module), std::ranges::all_of(symbols, &Symbol::global), {}};
  for (const Symbol& symbol : symbols) {
    if (symbol.kind != Symbol::Kind::kData) list.functions.push_back(judge_function(code, symbol));
  }
  return list;
}

Result<std::shared_ptr<const Image>> open_image(const std::string& path) {
  std::error_code failure;
  const std::string real_path = std::filesystem::canonical(path, failure);
  if (failure) return Error{failure.value(), fmt::format("{}: {}", path, failure.message())};
  UniqueFd file = open_if_regular(real_path);
  if (!file) return Error{EACCES, fmt::format("{} is not a file that can be read", path)};
  auto image = Image::open(std::move(file), {real_path, "/"});
  if (!image) return Error{ENOEXEC, fmt::format("{}: {}", path, image.error().message)};
  return image;
}

std::string module_name(const Image& image) {
  const std::string_view name = base_name(image.origin().path);
  return std::string(name.substr(0, name.find(".so")));
}

Result<FunctionList> list_functions(const std::string& path) {
  const auto image = open_image(path);
  UTRACEFS_TRY(image);
  return list_functions(*CodeMap::analyse(*image), module_name(**image));
}

}  // namespace utracefs::probes
