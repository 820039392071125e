#include "daemon/report.h"

#include <syslog.h>
#include <unistd.h>

#include <cstdio>

namespace utracefs::cli {
namespace {

bool using_system_log = false;  // set before any thread starts to report

}  // namespace

void report(const std::string& message) {
  if (using_system_log) {
    ::syslog(LOG_NOTICE, "%s", message.c_str());
  } else {
    ::dprintf(STDERR_FILENO, "utracefs: %s\n", message.c_str());
  }
}

void report_to_system_log() {
  ::openlog("utracefs", LOG_PID, LOG_USER);
  using_system_log = true;
}

int fail(const Error& error, int status) {
  report(error.message);
  return status;
}

}  // namespace utracefs::cli
