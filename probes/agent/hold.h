#pragma once

#include <sys/socket.h>

#include <cerrno>
#include <string_view>

#include "probes/abi/hold.h"
#include "probes/arch/agent.h"

namespace utracefs::agent {

/// Does what kHoldVariable asks for, if it is set.
inline void wait_for_release(char** environment) {
  constexpr std::string_view kName = kHoldVariable;
  constexpr int kMostDigits = 9;
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    const std::string_view entry = *environment;
    if (!entry.starts_with(kName) || (*environment)[kName.size()] != '=') continue;
    char* digit = *environment + kName.size() + 1;
    long descriptor = 0;
    int digits = 0;
    for (; *digit >= '0' && *digit <= '9' && digits < kMostDigits; ++digit, ++digits) {
      descriptor = descriptor * 10 + (*digit - '0');
      *digit = '-';
    }
    if (digits == 0) return;
    char byte = '\n';
    machine::system_call(SYS_sendto, descriptor, &byte, 1, MSG_NOSIGNAL, nullptr, 0);
    long count = 0;
    do {
      count = machine::system_call(SYS_read, descriptor, &byte, 1);
    } while (count == -EINTR);
    if (count != 1) machine::system_call(SYS_exit_group, kNeverReleased);
    machine::system_call(SYS_close, descriptor);
    return;
  }
}

}  // namespace utracefs::agent
