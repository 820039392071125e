#!/bin/bash
# `list` and utracefs/source show what the source has, and stacks, graphs and profiles show lines.
# shellcheck disable=SC2016
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

SOURCES=$SOURCE_DIR/tests/sources

build_web() { gcc -O2 -g -o web "$SOURCES/web.c"; }
build_parser() { g++ -O1 -g -w -o parser "$SOURCES/parser.cpp"; }
line_with() { grep -nF -- "$1" "$SOURCES/$2" | head -n 1 | cut -d : -f 1; }

# ask COLUMN...: the answer of utracefs/source.
ask() {
  local IFS=$'\t' file
  exec {file}<>"$MNT/utracefs/source"
  echo "$*" >&"$file" || return
  grep -v '^#' <&"$file" | tr '\t' '|'
}

test_list_shows_signatures_and_files() {
  require_fuse
  build_web
  build_parser
  assert_eq "web:handle  # int handle(struct request *req, unsigned char flags, double load), at \
$SOURCES/web.c:$(line_with 'int handle' web.c)" "$("$UTRACEFS" list --signatures web 'hand*')"
  assert_match '# void text::Parser::feed\(.*whole, .*part, int &calls\)' \
    "$("$UTRACEFS" list --signatures '*::feed' -- ./parser)"
  assert_eq "$SOURCES/web.c" "$("$UTRACEFS" list --files web '*.c')"
  assert_fails 'no files match' "$UTRACEFS" list --files web '*.rs'
  strip web
  assert_fails 'web has no debug information' "$UTRACEFS" list --signatures web
}

test_trace_finds_a_function_with_no_symbol_and_tells_of_copies_that_it_misses() {
  require_fuse
  cat >copies.c <<'END'
volatile int sink;
static inline __attribute__((always_inline)) void hidden(int n) { sink = n; }
void both(int n) { sink = n * sink; }
int main(int argc, char **argv) { hidden(argc); both(argc); hidden(argc + 1); return 0; }
END
  gcc -O2 -g -o copies copies.c
  assert_eq 'n=1 n=2' "$("$UTRACEFS" trace 'hidden n' -- ./copies | awk '{ print $NF }' | xargs)"
  assert_fails 'available: n' "$UTRACEFS" trace 'hidden m' -- ./copies
  assert_fails 'no function is called hiden' "$UTRACEFS" trace hiden -- ./copies
  assert_match 'both: .* not covered: 1; quote the name' "$("$UTRACEFS" trace both -- ./copies 2>&1)"
}

test_each_line_and_variable_that_is_listed_takes_a_probe() {
  require jq
  gcc -O2 -g -shared -fPIC -Dmain=web_main -o libweb.so "$SOURCES/web.c"
  mount_tracefs
  start_traced env LD_PRELOAD="$PWD/libweb.so" sleep 1000
  wait_until grep -q ' handle' "$MNT/utracefs/kallsyms"
  local lines line variables
  lines=$("$UTRACEFS" list --lines libweb.so total)
  assert_match "^libweb:web.c:$(line_with '// at:sum' web.c)  # int i; .*long int sum" "$lines"
  assert_no_match "web.c:$(line_with '// at:mix' web.c) " "$lines"
  assert_match "web.c:$(line_with '// at:mix' web.c)  # long int n$" "$("$UTRACEFS" list --lines libweb.so web.c:mix)"
  while read -r line variables; do
    probe "p:t/at$line libweb:web.c:$line $variables"
  done < <("$UTRACEFS" list --json --lines libweb.so total |
    jq -r '.[] | [.line, (.variables[] | sub(".*[ *]"; ""))] | join(" ")')
  assert_eq "$(wc -l <<<"$lines")" "$(wc -l <"$MNT/kprobe_events")"
}

test_list_shows_markers() {
  require_fuse
  assert_eq 'neighbours:near:odd  # 1 site, $arg1:s32' "$("$UTRACEFS" list --markers "$PROGRAMS/neighbours" near:o*)"
  assert_eq 4 "$("$UTRACEFS" list --markers -- "$PROGRAMS/neighbours" | wc -l)"
}

test_trace_takes_a_marker_as_it_is_listed() {
  require_fuse
  assert_match 'near_odd: .* n=9$' \
    "$("$UTRACEFS" trace 'neighbours:near:odd n=$arg1' -- "$PROGRAMS/neighbours" <<<$'call 2\nquit')"
}

test_the_file_answers_after_the_process_has_gone() {
  build_web
  mount_tracefs
  probe 'p:t/in web:handle'
  traced ./web
  assert_eq "web|$SOURCES/web.c|$(line_with 'long total' web.c)" "$(ask web where total+0x0/0x40)"
  assert_match '^web.total.*long int total\(int count, long int unused\)$' "$(tr '\t' '|' <"$MNT/utracefs/source")"
  assert_match "^web\\|$SOURCES/web.c$" "$(ask "$PWD/web" files)"
  assert_fails 'Invalid argument' ask web colours
  assert_fails 'No such file' ask web lines nothing
  assert_match 'no function nothing' "$(<"$MNT/error_log")"
}

test_the_trace_demangles_on_request() {
  build_parser
  mount_tracefs
  probe 'p:t/feed parser:"text::Parser::feed"'
  put events/t/feed/trigger 'hist:keys=stacktrace'
  put options/stacktrace 1
  traced ./parser
  assert_match '=> _ZN4text6Parser4feed' "$(records)"
  put utracefs/demangle 1
  assert_match '=> text::Parser::feed$' "$(records)"
  assert_match ' text::Parser::feed\+0x0/' "$(<"$MNT/events/t/feed/hist")"
}

test_commands_show_lines_on_request() {
  require_fuse
  build_parser
  local declared called output
  declared=$(line_with 'void feed' parser.cpp) called=$(line_with '>feed(whole' parser.cpp)
  for output in "$("$UTRACEFS" trace text::Parser::feed --stack --lines -- ./parser)" \
    "$("$UTRACEFS" trace text::Parser::feed --stack --lines --json -- ./parser)" \
    "$("$UTRACEFS" trace text::Parser::feed --stack --lines --hist function -- ./parser)"; do
    assert_match "text::Parser::feed.* at parser.cpp:$declared" "$output"
    assert_match "main[^ ]* at parser.cpp:$called" "$output"
  done
  assert_match "text::Parser::feed.* at parser.cpp:$declared" "$("$UTRACEFS" graph --lines -- ./parser)"
  output=$("$UTRACEFS" profile --lines -o stacks.folded -- ./parser)
  assert_match "text::Parser::feed.* at parser.cpp:$declared" "$output"
  assert_match "main at parser.cpp:[0-9]+;text::Parser::feed.* at parser.cpp:$declared" "$(<stacks.folded)"
  assert_no_match parser.cpp "$("$UTRACEFS" profile -- ./parser)"
}

run_tests "$@"
