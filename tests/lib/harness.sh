# The frame of an end-to-end test. Source it first:
#
#   TIME_LIMIT=300                             # seconds; optional
#   OWN_NETWORK=1                              # a loopback of its own; optional
#   . "$(dirname "$0")/../lib/harness.sh"
#   test_hits_are_recorded() {
#     mount_tracefs
#     converse traced "$PROGRAMS/doubler"
#     probe 'p:t/twice twice n=%di:s64'
#     tell 'call 3'
#     assert_eq 3 "$(count_records twice)"
#   }
#   run_tests "$@"
#
# The script starts again in a private mount namespace, under a time-out, in the temporary folder
# $TMP, with `set -euo pipefail`. At its end, or that of each test_* function, the daemon must exit
# cleanly and no sanitizer may have reported; whatever was started here is then ended.
# shellcheck shell=bash disable=SC2034

set -Eeuo pipefail
export LC_ALL=C
unset DEBUGINFOD_URLS # no test may fetch debug files from the user's servers

SOURCE_DIR=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
BUILD_DIR=$(realpath -m "${UTRACEFS_BUILD:-$SOURCE_DIR/build}")
PATH+=:/usr/sbin # nginx is there, and an ordinary user's PATH lacks it
PROGRAMS=${UTRACEFS_PROGRAMS:-$BUILD_DIR/tests/programs}
UTRACEFS=$BUILD_DIR/bin/utracefs
readonly SKIPPED=77

# shellcheck source=tests/lib/assert.sh
. "$SOURCE_DIR/tests/lib/assert.sh"
# shellcheck source=tests/lib/processes.sh
. "$SOURCE_DIR/tests/lib/processes.sh"
# shellcheck source=tests/lib/tracefs.sh
. "$SOURCE_DIR/tests/lib/tracefs.sh"

# The folder is removed from outside the namespace, where nothing is mounted in it.
if [[ ${HARNESS_SCRIPT-} != "$0" ]]; then
  # ctest leaves its log open. Descriptor 255 is bash's, for this script.
  for descriptor in "/proc/$$/fd"/*; do
    descriptor=${descriptor##*/}
    ((descriptor <= 2 || descriptor == 255)) || exec {descriptor}>&-
  done
  isolate=(unshare --mount --propagation private)
  ((EUID == 0)) || isolate+=(--map-root-user)
  [[ -z ${OWN_NETWORK-} ]] || isolate+=(--net)
  "${isolate[@]}" true || unavailable "a private mount namespace"
  HARNESS_ROOT=$(mktemp -d -t utracefs-test.XXXXXX)
  chmod 755 "$HARNESS_ROOT"
  HARNESS_SCRIPT=$0 HARNESS_ROOT=$HARNESS_ROOT \
    timeout --kill-after=5 "${TIME_LIMIT:-120}" "${isolate[@]}" bash "$0" "$@" &
  trap 'kill $!' INT TERM
  status=0
  wait $! || status=$?
  kill -KILL -- "-$!" 2>/dev/null || true # timeout's own process group
  ((status != 124 && status != 137)) || echo "FAIL: no end after ${TIME_LIMIT:-120} s" >&2
  rm -rf "$HARNESS_ROOT"
  exit "$status"
fi
export -n HARNESS_SCRIPT HARNESS_ROOT
[[ -z ${OWN_NETWORK-} ]] || ip link set lo up

# begin_test FOLDER
begin_test() {
  TMP=$1 MNT=$1/mnt DAEMON='' STARTED=()
  mkdir -p "$MNT"
  cd "$TMP"
  export TMPDIR=$TMP
  local report="log_path=$TMP/sanitizer"
  export ASAN_OPTIONS="$report:verify_asan_link_order=0" UBSAN_OPTIONS="$report:print_stacktrace=1"
  export TSAN_OPTIONS="$report:die_after_fork=0:suppressions=$SOURCE_DIR/tests/lib/tsan.supp"
  TEST_SHELL=$BASHPID
  trap '((BASHPID != TEST_SHELL)) || report_failure "status $? from: $BASH_COMMAND"' ERR
  trap 'exit 143' TERM
  trap end_test EXIT
}

end_test() {
  local status=$?
  trap - ERR EXIT
  set +e
  cd /
  if [[ $DAEMON ]]; then unmount_tracefs || status=1; fi
  end_started
  # This ends any daemon that has put itself in the background.
  findmnt -lnt fuse.utracefs -o TARGET | grep -F "$TMP/" | xargs -rd '\n' umount -lc
  if grep -sq '' "$TMP"/sanitizer.*; then
    cat "$TMP"/sanitizer.* >&2
    status=1
  fi
  if grep -sqE 'runtime error:|Sanitizer' "$TMP/daemon.log"; then status=1; fi
  if ((status != 0 && status != SKIPPED)) && [[ -s $TMP/daemon.log ]]; then
    echo "-- the daemon's log" >&2
    tail -n 60 "$TMP/daemon.log" >&2
  fi
  exit "$status"
}

# run_tests [NAME...]: runs the functions test_NAME, or all test_* functions, each in a subshell
# with a folder of its own.
run_tests() {
  local name failed=0 passed=0
  # shellcheck disable=SC2046
  (($#)) || set -- $(compgen -A function test_)
  (($#)) || fail "no test_* function"
  trap - ERR
  set +e
  for name in "${@#test_}"; do
    (
      set -e
      begin_test "$(mktemp -d "$HARNESS_ROOT/XXXX")"
      chmod 755 "$TMP"
      "test_$name"
    )
    case $? in
      0) echo "ok $name" && passed=$((passed + 1)) ;;
      "$SKIPPED") echo "skipped $name" ;;
      *) echo "FAILED $name" && failed=$((failed + 1)) ;;
    esac
  done
  ((failed == 0)) || exit 1
  ((passed > 0)) || exit "$SKIPPED"
  exit 0
}

begin_test "$HARNESS_ROOT"
