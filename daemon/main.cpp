#include <exception>

#include "daemon/command_line.h"
#include "daemon/report.h"
#include "daemon/system/process.h"

int main(int argc, char** argv) {
  utracefs::cli::reserve_standard_descriptors();
  try {
    return utracefs::cli::run_command_line({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    utracefs::cli::report(error.what());
    return utracefs::cli::kFailed;
  }
}
