// Stands where the agent would in tests of the injector alone. It sends its address argument
// back, waits for the socket to close, and spoils all the state that a function may spoil.

#include <sys/socket.h>

#include "probes/arch/thread.h"
#include "tests/lib/program.h"

UTRACEFS_DEFINE_TRANSFER_CODE();

extern "C" int utracefs_agent_attach(int socket, const char* address) {
  send(socket, address, std::strlen(address), MSG_NOSIGNAL);
  char byte = 0;
  if (std::string_view(address) == "wait") recv(socket, &byte, 1, 0);
  close(socket);
  errno = EXDEV;
  asm volatile("fninit");
  if (__builtin_cpu_supports("avx")) asm volatile("vzeroall");
  return 0;
}
