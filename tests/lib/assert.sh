# Assertions, waits and skips. Part of harness.sh.
# shellcheck shell=bash

# Prints a message with the place in the test that led to it.
report_failure() {
  local frame
  for ((frame = 1; frame < ${#BASH_SOURCE[@]} - 1; frame++)); do
    [[ ${BASH_SOURCE[frame]} == */lib/*.sh ]] || break
  done
  echo "FAIL: ${BASH_SOURCE[frame]##*/}:${BASH_LINENO[frame - 1]}: $*" >&2
}

fail() {
  report_failure "$@"
  exit 1
}

# skip REASON: for what a machine may rightly lack, even in CI.
skip() {
  echo "SKIP: $*" >&2
  exit "$SKIPPED"
}

# unavailable WHAT: skips the test, or fails it in CI, which must provide WHAT.
unavailable() {
  [[ ${CI-} != true ]] || fail "this needs $1"
  skip "this needs $1"
}

require() {
  local tool
  for tool; do command -v "$tool" >/dev/null || unavailable "$tool"; done
}

# require_debian_package SUITE NAME: sets $PACKAGE to a folder with the files of that package, which
# is downloaded the first time.
# shellcheck disable=SC2034
require_debian_package() {
  PACKAGE=$("$SOURCE_DIR/tests/oracle/debian-package" "$1" "$2" </dev/null) ||
    unavailable "a Debian mirror, to download $2 of $1"
}

# The real root, not that of the harness's user namespace.
is_root() { grep -q ' 4294967295$' /proc/self/uid_map; }
require_root() { is_root || unavailable root; }

# source_of BUILD: the tree that a build folder was made from.
source_of() { sed -n 's/^CMAKE_HOME_DIRECTORY:INTERNAL=//p' "$1/CMakeCache.txt"; }

is_sanitized() { grep -q '^UTRACEFS_SANITIZE:STRING=.' "$BUILD_DIR/CMakeCache.txt"; }

# assert_eq EXPECTED ACTUAL [WHAT]
assert_eq() { [[ $1 == "$2" ]] || fail "${3:+$3: }expected '$1', got '$2'"; }

# assert_that ARITHMETIC [WHAT], as in: assert_that "$(stat_of pauses) <= 2"
assert_that() { (($1)) || fail "${2:+$2: }not true: $1"; }

# assert_match REGEX TEXT: some line matches.
assert_match() { grep -aqE -- "$1" <<<"$2" || fail "no line matches /$1/ in:"$'\n'"${2:0:4000}"; }

assert_no_match() { ! grep -aE -m5 -- "$1" <<<"$2" >&2 || fail "those lines match /$1/"; }

# assert_fails REGEX COMMAND...: it fails, and a line of its output matches. Sets $STATUS.
assert_fails() {
  local output
  STATUS=0
  output=$("${@:2}" 2>&1) || STATUS=$?
  ((STATUS != 0)) || fail "it succeeded: ${*:2}"
  assert_match "$1" "$output"
}

# wait_until COMMAND...: runs it until it succeeds, for at most $WAIT_LIMIT seconds.
wait_until() {
  local deadline=$((SECONDS + ${WAIT_LIMIT:-30}))
  until "$@"; do
    ((SECONDS < deadline)) || fail "waited in vain for: $*"
    sleep 0.02
  done
}

# prints TEXT COMMAND...: for wait_until, as in: wait_until prints 0 stat_of targets
prints() { [[ $("${@:2}") == "$1" ]]; }
