#!/bin/bash
# Return probes survive every way of leaving a function, and account for every call.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

# Each function gets a return probe with a pool of four, and `inner` one without a pool too.
start_probed() {
  mount_tracefs
  converse traced "$PROGRAMS/returns"
  local function
  for function in outer tail_caller inner; do
    probe "r4:t/$function $function n=\$arg1:s64 result=\$retval:s64"
  done
  probe 'p:t/entry inner' 'r:t/unlimited inner'
}

# Four calls can be in flight at once only if the whole pool is back.
assert_pools_are_full() {
  put trace ''
  wait_until four_at_once_are_recorded
  remove_probes
  synchronize
  wait_until prints 0 stat_of draining_pools
}

four_at_once_are_recorded() {
  put trace ''
  tell 'enter 4'
  tell 'leave 4'
  [[ $(count_records outer) == 4 && $(count_records inner) == 4 ]]
}

test_tail_calls_report_the_real_caller_and_their_own_arguments() {
  start_probed
  tell 'call 3'
  assert_match 'inner: \(outer\+0x[0-9a-f]+/0x[0-9a-f]+ <- inner\) n=2 result=3$' "$(records)"
  assert_match 'tail_caller: \(outer\+.* <- tail_caller\) n=2 result=3$' "$(records)"
  assert_match 'outer: .* n=2 result=4$' "$(records)"
  assert_eq 15 "$(count_records)"
  hang_up
}

test_exceptions_pass_through() {
  start_probed
  tell 'throw 100'
  tell 'call 10'
  assert_eq '10 0' "$(count_records inner) $(misses_of inner)"
  assert_pools_are_full
  hang_up
}

test_cancelled_threads_give_their_instances_back() {
  start_probed
  tell 'cancel 40'
  assert_eq 0 "$(misses_of inner)"
  assert_pools_are_full
  hang_up
}

test_returns_are_recorded_after_many_longjmps() {
  start_probed
  tell 'jump 40'
  tell 'call 10'
  assert_eq '10 0' "$(count_records outer) $(misses_of outer)"
  assert_pools_are_full
  hang_up
}

test_coroutines_return_out_of_order_and_on_other_threads() {
  start_probed
  tell 'coroutines 20'
  assert_eq 60 "$(count_records unlimited)"
  assert_eq '60 0' "$(count_records inner) $(misses_of inner)" "returns and misses"
  assert_eq 0 "$(records inner | grep -cvE 'n=0 result=1|n=1 result=2|n=2 result=3' || true)"
  hang_up
}

test_more_callers_than_maxactive_are_counted_as_missed() {
  start_probed
  tell 'enter 10'
  assert_eq '10 0 6' "$(hits_of entry) $(count_records inner) $(misses_of inner)"
  tell 'leave 10'
  assert_eq '4 6' "$(count_records inner) $(misses_of inner)"
  assert_eq '10 0' "$(count_records unlimited) $(misses_of unlimited)"
  hang_up
}

test_deep_recursion_and_endless_tail_calls_add_up() {
  mount_tracefs
  converse traced "$PROGRAMS/returns"
  probe 'r16:t/some descend' 'r:t/all descend' 'r:t/ping ping' 'r:t/pong pong'
  tell 'descend 9999'
  assert_eq 9999 "$REPLY"
  assert_eq '16 9984' "$(count_records some) $(misses_of some)"
  assert_eq '10000 0' "$(count_records all) $(misses_of all)"
  tell 'rally 999999'
  assert_eq 500000 $(($(count_records ping) + $(misses_of ping)))
  hang_up
}

test_calls_in_flight_outlive_their_event() {
  start_probed
  tell 'enter 3'
  remove_probes
  synchronize
  assert_eq '0 3' "$(stat_of pending_reclaim) $(stat_of draining_pools)"
  tell 'leave 3'
  assert_eq 0 "$(stat_of draining_pools)"
  hang_up
}

test_calls_in_flight_outlive_the_daemon() {
  start_probed
  tell 'enter 3'
  kill_daemon
  tell 'leave 3'
  tell 'throw 10000'
  hang_up
}

test_backtrace_shows_every_real_caller() {
  start_probed
  tell 'backtrace 2'
  assert_eq 2 "$(count_records outer)"
  hang_up
}

test_gdb_shows_every_real_caller() {
  require gdb
  start_probed
  tell 'enter 1'
  local frames
  frames=$(gdb -nx -batch -iex 'set debuginfod enabled off' -p "$PID" -ex 'thread 2' -ex bt 2>&1 | tr '\n' ' ')
  assert_match ' inner .* utracefs_return_stubs .* outer .*wait_inside' "$frames"
  tell 'leave 1'
  assert_eq 1 "$(count_records outer)"
  hang_up
}

test_a_signal_inside_a_handler_can_unwind_to_the_real_caller() {
  mount_tracefs
  converse traced "$PROGRAMS/stepper"
  probe 'p:t/in stepped a=%di' "r4:t/out stepped a=\$arg1"
  tell 'call 1'
  tell 'unwind 0'
  assert_that "$REPLY > 100" "steps inside the handlers"
  assert_eq 4 "$(count_records)"
  hang_up
}

test_they_are_refused_where_libunwind_is_loaded() {
  [[ -e /usr/lib/x86_64-linux-gnu/libunwind.so.8 ]] || unavailable libunwind8
  mount_tracefs
  LD_PRELOAD=libunwind.so.8 converse traced "$PROGRAMS/doubler"
  assert_fails 'Invalid argument' append kprobe_events 'r:t/twice twice'
  assert_match libunwind "$(cat "$MNT/error_log")"
  hang_up
}

run_tests "$@"
