#pragma once

#include <string_view>

namespace utracefs::fs {

/// Whether a thread that waits for an answer wants to give up, given its /proc/TID/status.
///
/// The kernel interrupts a request for any signal, and for a stop by ptrace, and never restarts it.
/// So only a signal that kills the thread, or by which a user asks for the end, may fail a request.
bool wants_to_give_up(std::string_view status);

}  // namespace utracefs::fs
