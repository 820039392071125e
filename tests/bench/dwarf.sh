# Probes by name in a program with over 100 MB of DWARF, beside perf probe. Part of run.sh.
# shellcheck shell=bash disable=SC2016

# One unit of C++ that uses much of the standard library is linked in again and again.
build_big_program() {
  local units=() size
  cat >filler.cpp <<'END'
#include <map>
#include <regex>
#include <sstream>
[[gnu::used]] static bool filler(const std::string& text) {
  std::map<std::string, std::regex> patterns{{text, std::regex(text)}};
  return std::regex_match((std::ostringstream() << text).str(), patterns.at(text));
}
END
  g++ -O2 -g -c filler.cpp
  gcc -O2 -g -c -Dmain=web_main "$SOURCE_DIR/tests/sources/web.c"
  echo '#include <unistd.h>
    int main(void) { return pause(); }' >main.c
  size=$(size -A filler.o | awk '$1 == ".debug_info" { print $2 }')
  while ((${#units[@]} * size < 100000000)); do units+=(filler.o); done
  gcc -o big main.c "${units[@]}" web.o -lstdc++
}

measure_dwarf() {
  [[ -e big ]] || build_big_program
  fresh_mount
  start_traced ./big
  timed dwarf-first probe 'p:d/first big:"handle" req->body.length'
  timed dwarf-later probe 'p:d/later big:"total" count served'
  timed dwarf-plain probe 'p:d/plain big:many'
  timed dwarf-first-line probe 'p:d/line big:web.c:34 flags'
  timed dwarf-later-line probe 'p:d/next big:web.c:54 i'
  stop
  command -v perf >/dev/null || return 0
  timed dwarf-perf perf_defines 'handle req->body.length'
  timed dwarf-perf-line perf_defines 'web.c:34 flags'
}

# It only prints the definition, so the kernel's part is not counted.
perf_defines() { HOME=$TMP perf probe -x big --definition "$1" >/dev/null; }

list_dwarf() {
  figure_row 'The first probe by name, ms' dwarf-first
  figure_row 'A later one, ms' dwarf-later
  figure_row 'Then the first on a line, ms' dwarf-first-line
  figure_row 'A later one on a line, ms' dwarf-later-line
  figure_row 'One that needs no DWARF, ms' dwarf-plain
}

report_dwarf() {
  local megabytes
  megabytes=$(size -A big | awk '/^\.debug_/ { sum += $2 } END { printf "%d", sum / 1e6 }')
  table "Define and enable, with $megabytes MB of DWARF, ms" utracefs Peer "The peer's" 'Times faster'
  compare 'The first probe by name' dwarf-first 'perf probe' dwarf-perf
  compare 'A later one' dwarf-later 'perf probe' dwarf-perf
  compare 'Then the first on a line' dwarf-first-line 'perf probe' dwarf-perf-line
  compare 'A later one on a line' dwarf-later-line 'perf probe' dwarf-perf-line
  row 'One that needs no DWARF' "$(figure dwarf-plain)" - - -
}
