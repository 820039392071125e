#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "tests/lib/program.h"

/// A function that only waits to be probed. Like the kernel's, it starts with a 5-byte no-op.
#define STAND_IN(name, ...) \
  PROBED void name(__VA_ARGS__) { asm volatile(".byte 0x0f, 0x1f, 0x44, 0, 0; nopl 1(%rax,%rax)"); }

/// Where the resident part of the stand-in kernel listens.
inline sockaddr_un stand_in_socket() {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  const char* path = std::getenv("STAND_IN_SOCKET");
  std::string_view(path != nullptr ? path : "").copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}
