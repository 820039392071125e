#!/bin/bash
# The timing scripts: ours, and the one from the letter that proposed asynchronous removal.
TIME_LIMIT=600
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

# shellcheck source=tests/lib/redis.sh
. "$SOURCE_DIR/tests/lib/redis.sh"

# It is not ours to ship.
ORIGINAL=${TIMING_SCRIPT:-$SOURCE_DIR/../shared/sources/timing-script.sh}
require_original() { [[ -r $ORIGINAL ]] || skip "\$TIMING_SCRIPT does not name the original script"; }

# Counts to ever higher numbers and checks each reply, until the file `enough` appears.
check_replies() {
  local total=0
  until grep -q '^Probes' output; do sleep 0.2; done
  until [[ -e enough ]]; do
    redis-benchmark -s redis.socket -n 2000 -c 4 -t set,get,lpush,lpop -q >/dev/null
    assert_eq "$(seq $((total + 1)) $((total + 500)))" "$(redis -r 500 incr counter)"
    total=$((total + 500))
    assert_eq "$total" "$(redis eval "return redis.call('get', 'counter')" 0)"
    sleep 0.1
  done
}

# Keeps the profile of the moment after the disable, before the script removes the events.
keep_profile() {
  until grep -q '^Disable events' output; do sleep 0.2; done
  cp "$MNT/kprobe_profile" profile
}

# run_original_on_redis SHELL...: sets $PROBES.
run_original_on_redis() {
  require_original
  require /usr/bin/time "$1"
  mount_tracefs
  start_redis traced
  touch output
  spawn check_replies
  local checker=$PID
  spawn keep_profile
  "$UTRACEFS" enter "$MNT" -- "$@" "$ORIGINAL" >output 2>errors || fail "$(tail -n 5 errors)"
  finish
  touch enough
  finish "$checker"

  PROBES=$(sed -n 's/^Probes: \([0-9]*\) kprobe_events$/\1/p' output)
  cat output && grep -E 'elapsed|^real' errors
  assert_no_match '^tee:' "$(cat errors)"
  assert_that "$(awk '{ hits += $2 } END { print hits + 0 }' profile) > 0" "hits"
  assert_eq '' "$(cat "$MNT/kprobe_events")"
  redis shutdown
  finish "$REDIS"
}

test_the_original_under_bash() {
  run_original_on_redis bash
  assert_eq 256 "$PROBES"
}

test_the_original_under_busybox() {
  run_original_on_redis busybox sh
  assert_eq 256 "$PROBES"
}

# Dash puts each write in the background, so the script probes every symbol, concurrently.
test_the_original_under_dash() {
  [[ ! -d /usr/lib/debug ]] || mount -t tmpfs tmpfs /usr/lib/debug # fewer symbols
  run_original_on_redis dash
  assert_that "$PROBES > 256"
}

test_run_timing_takes_the_original() {
  require_original
  require_fuse
  assert_match '^Probes: 256 kprobe_events$' \
    "$(UTRACEFS_BUILD=$BUILD_DIR "$SOURCE_DIR/scripts/run-timing" "$ORIGINAL" 2>&1)"
}

test_the_demo_shows_records_and_both_timings() {
  require_fuse
  require sqlite3
  UTRACEFS_BUILD=$BUILD_DIR "$SOURCE_DIR/scripts/demo" >output
  assert_match 'prepare: .* text="select 6 \* 7"' "$(cat output)"
  assert_match 'step: .* result=100$' "$(cat output)"
  assert_that "$(awk '/^async = 0/ { print $NF }' output) >= 256" "grace periods"
  assert_that "$(awk '/^async = 1/ { print $NF }' output) <= 8" "grace periods"
}

run_tests "$@"
