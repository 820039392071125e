#!/bin/bash
# What was written against a release works with today's install. tests/compat has a folder for each
# release, which is never changed to suit a later one. To check such a folder itself, set
# UTRACEFS_BUILD to a build of that release.
TIME_LIMIT=600
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

readonly RELEASE=28bd611
PREFIX=$TMP/prefix USERS=$TMP/users
UTRACEFS=$PREFIX/bin/utracefs SUBJECT=$USERS/subject
# Unlike `cmake --install`, these leave no manifest in the build folder, which may be another's.
for part in probes daemon; do
  cmake -DCMAKE_INSTALL_PREFIX="$PREFIX" -P "$BUILD_DIR/$part/cmake_install.cmake" >/dev/null
done
cmake -S "$SOURCE_DIR/tests/compat/$RELEASE" -B "$USERS" -DCMAKE_PREFIX_PATH="$PREFIX" >/dev/null

build() { cmake --build "$USERS" --target "$@" >/dev/null; }
build subject

for part in commands files; do
  # shellcheck source=/dev/null
  . "$SOURCE_DIR/tests/compat/$RELEASE/$part.sh"
done

test_the_example() {
  build count_calls
  assert_eq $'ready\nok\n123 calls\nthe probe is reclaimed' \
    "$("$USERS/count_calls" subject work "$SUBJECT" <<<123)"
}

test_the_headers_of_base() {
  build headers base
  "$USERS/headers"
  "$USERS/base"
}

test_the_engine_and_its_clients() {
  build engine
  "$USERS/engine" "$SUBJECT"
}

require_a_later_build() {
  [[ $(git -C "$(source_of "$BUILD_DIR")" rev-parse HEAD 2>/dev/null) != "$RELEASE"* ]] ||
    skip "this is the release itself"
}

test_the_daemon_refuses_the_released_agent() {
  require_a_later_build
  build peer
  mount_tracefs
  local reply
  reply=$("$USERS/peer" agent "$(cat "$MNT/utracefs/address")")
  # It is the number that makes the released agent say that the daemon is of another version.
  assert_that "${reply%% *} != 2" "the version of the reply"
  assert_match version "$reply"
  assert_eq '' "$(cat "$MNT/utracefs/targets")"
}

test_the_agent_and_the_command_refuse_the_released_daemon() {
  require_a_later_build
  build peer
  mount_tracefs
  spawn "$USERS/peer" daemon >address
  wait_until test -s address
  mount --bind address "$MNT/utracefs/address"
  assert_fails 'speaks version 2' traced true
  converse "$SUBJECT"
  assert_fails 'speaks version 2' "$UTRACEFS" attach "$MNT" "$PID"
  umount "$MNT/utracefs/address"
  hang_up

  LD_PRELOAD=$PREFIX/lib/utracefs/libutracefs-agent.so UTRACEFS_ADDRESS=$(cat address) \
    "$SUBJECT" <<<1 >output 2>errors
  assert_eq $'ready\nok' "$(cat output)"
  assert_match 'another version' "$(cat errors)"
}

run_tests "$@"
