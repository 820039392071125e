#include "probes/dwarf/debuginfod.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>
#include <filesystem>
#include <memory>

#include "probes/base/text.h"

namespace utracefs::probes::dwarf {
namespace {

/// Loaded on first use: with curl and TLS behind it, linking to it would slow every command.
template <typename Function>
Function* debuginfod_function(const char* name) {
  static void* const library = ::dlopen(DEBUGINFOD_SONAME, RTLD_NOW);
  return library != nullptr ? reinterpret_cast<Function*>(::dlsym(library, name)) : nullptr;
}
#define UTRACEFS_DEBUGINFOD(name) debuginfod_function<decltype(name)>(#name)

/// The client remembers a miss for ten minutes, by an empty file, and takes a cancelled download
/// for one. But each attempt here is a person's, who may just have uploaded the file.
void forget_miss(std::span<const std::uint8_t> build_id) {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::filesystem::path(value != nullptr ? value : "");
  };
  for (const auto& cache :
       {variable(DEBUGINFOD_CACHE_PATH_ENV_VAR), variable("XDG_CACHE_HOME") / "debuginfod_client",
        variable("HOME") / ".cache/debuginfod_client",
        variable("HOME") / ".debuginfod_client_cache"}) {
    const auto entry = cache / fmt::format("{:02x}", fmt::join(build_id, "")) / "debuginfo";
    std::error_code ignored;
    if (cache.is_absolute() && std::filesystem::file_size(entry, ignored) == 0) {
      std::filesystem::remove(entry, ignored);
    }
  }
}

struct Download {
  std::string name;
  const KeepGoing& keep_going;
  Result<void> wanted = {};
};

int report_download(debuginfod_client* client, long done, long total) {
  auto& download = *static_cast<Download*>(UTRACEFS_DEBUGINFOD(debuginfod_get_user_data)(client));
  std::string doing = "downloading debug information for " + download.name;
  if (total > 0) doing += fmt::format(": {} of {} KiB", done / 1024, total / 1024);
  if (download.wanted) download.wanted = check_in(download.keep_going, doing);
  return download.wanted ? 0 : 1;
}

}  // namespace

Result<UniqueFd> download_debug_file(std::span<const std::uint8_t> build_id, std::string_view name,
                                     const KeepGoing& keep_going) {
  const char* servers = std::getenv(DEBUGINFOD_URLS_ENV_VAR);
  if (servers == nullptr || *servers == '\0') return Error{ENOSYS, "DEBUGINFOD_URLS is not set"};
  if (build_id.empty()) return Error{ENOENT, "it has no build id to ask debuginfod for"};
  const auto begin = UTRACEFS_DEBUGINFOD(debuginfod_begin);
  if (begin == nullptr) return Error{ENOENT, DEBUGINFOD_SONAME " is not installed"};
  const std::unique_ptr<debuginfod_client, decltype(&debuginfod_end)> client(
      begin(), UTRACEFS_DEBUGINFOD(debuginfod_end));
  if (!client) return Error{ENOMEM, "cannot start debuginfod's client"};

  forget_miss(build_id);
  Download download{printable(name), keep_going};
  UTRACEFS_DEBUGINFOD(debuginfod_set_user_data)(client.get(), &download);
  UTRACEFS_DEBUGINFOD(debuginfod_set_progressfn)(client.get(), report_download);
  const int result = UTRACEFS_DEBUGINFOD(debuginfod_find_debuginfo)(
      client.get(), build_id.data(), static_cast<int>(build_id.size()), nullptr);
  UniqueFd file(result >= 0 ? result : -1);
  UTRACEFS_TRY(download.wanted);
  if (!file) return Error{ENOENT, os_error("debuginfod says", -result).message};
  ::fcntl(file.get(), F_SETFD, FD_CLOEXEC);
  return file;
}

#undef UTRACEFS_DEBUGINFOD

}  // namespace utracefs::probes::dwarf
