# Programs that a traced process starts. Source it after harness.sh.
# shellcheck shell=bash

# build NAME COMPILER...: a program that calls work() three times and prints "ran". Whatever the
# standard input holds comes before main.
build() {
  {
    echo '#include <stdio.h>'
    echo '__attribute__((noinline)) long work(long n) { __asm__ volatile(""); return n * 1000003; }'
    cat
    echo 'int main(void) { for (int i = 0; i < 3; i++) work(i); return puts("ran") < 0; }'
  } | "$2" -o "$1" -x c - "${@:3}"
}

outcome() { "$@" 2>&1 && echo 'status 0' || echo "status $?"; }

# assert_unchanged COMMAND...: its output, errors and status are the same when it is traced.
assert_unchanged() { assert_eq "$(outcome "$@")" "$(outcome traced "$@")" "$*"; }

# assert_named COUNT REGEX: so many were untraced, and error_log has one line, which matches.
assert_named() {
  assert_match "process [0-9]+ $2" "$(<"$MNT/error_log")"
  assert_eq 1 "$(grep -c 'process [0-9]' "$MNT/error_log")" "lines in error_log"
  assert_eq "$1" "$(stat_of untraced_children)" untraced_children
  : >"$MNT/error_log"
}

assert_none_named() {
  assert_eq '0 ' "$(stat_of untraced_children) $(<"$MNT/error_log")"
}
