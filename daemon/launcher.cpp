// The installed command. Loading the daemon's libraries would double what `run` adds to a program's
// start, so this links to few, does `run` itself, and hands all else to the full program.

#include <unistd.h>

#include "daemon/installed_files.h"
#include "daemon/report.h"
#include "daemon/run.h"
#include "daemon/system/process.h"
#include "probes/base/text.h"

int main(int argc, char** argv) {
  using namespace utracefs::cli;
  const Words words(argv, argv + argc);
  if (argc > 4 && words[1] == "run" && !words[2].starts_with('-') && words[3] == "--") {
    reserve_standard_descriptors();
    return run(words[2], {words.begin() + 4, words.end()});
  }
  const auto program = full_program_path();
  if (!program) return fail(program.error());
  ::execv(program->c_str(), argv);
  return fail(utracefs::os_error("cannot run " + utracefs::printable(*program)));
}
