#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "daemon/system/process.h"
#include "fs/mount.h"

namespace utracefs::cli {

/// The daemon. Serves the directory until it is unmounted or a signal asks for the end, then
/// restores every target. Reports its errors, and returns an exit status.
int serve(fs::MountOptions options, const std::function<void()>& on_ready);

enum class ServerLife : std::uint8_t {
  kIndependent,     ///< Once it is ready, it reports to the system log.
  kEndsWithCaller,  ///< It keeps the caller's standard error, and removes its directory.
};

/// Starts the daemon in a session of its own, and waits until it is ready. Returns nothing if it
/// failed, which has then been reported.
std::optional<Child> start_server(const fs::MountOptions& options, ServerLife life);

}  // namespace utracefs::cli
