#include "probes/agent/exec.h"

namespace utracefs::agent {

void before_exec(int, const char*, char* const*, char* const*, int) {}

}  // namespace utracefs::agent
