#!/bin/bash
# Stacks name every caller, in code without frame pointers and through return probes.
# shellcheck source=tests/lib/harness.sh
# shellcheck disable=SC2016 # $name is a histogram's variable
. "$(dirname "$0")/../lib/harness.sh"

start() {
  mount_tracefs
  converse traced "$PROGRAMS/call_chain"
  define 'p:t/step step n=%di:s64'
}

# stacks FILE: each stack of a trace or a histogram on one line, by name, then any hit count.
stacks() {
  awk '
    /^ ?=> / || /^         [^ ]/ && !/\[[0-9]+\]/ {
      name = $1 == "=>" ? $2 : $1
      sub(/\+0x.*/, "", name)
      stack = stack name " "
      next
    }
    stack != "" { print stack ($2 == "hitcount:" ? "x" $3 : ""); stack = "" }
    END { if (stack != "") print stack }' "$MNT/$1"
}

test_the_trigger_records_a_stack_for_chosen_hits() {
  start
  put events/t/step/trigger 'stacktrace:2 if n >= 5'
  tell left 10
  assert_eq 2 "$(grep -c '<stack trace>' "$MNT/trace")"
  assert_eq 2 "$(stacks trace | grep -c '^step relay left .*main .*__libc_start_main _start $')"
}

test_each_option_records_a_stack_for_every_hit() {
  start
  put events/t/step/enable 1
  local option
  for option in stacktrace userstacktrace; do
    put "options/$option" 1
    tell right 3
    assert_eq 3 "$(stacks trace | grep -c '^step relay right .*main ')" "$option"
    put "options/$option" 0
    put trace ''
  done
}

test_a_histogram_counts_by_stack() {
  start
  put events/t/step/trigger 'hist:keys=common_stacktrace'
  tell left 7
  tell right 11
  assert_eq 2 "$(stacks events/t/step/hist | wc -l)"
  assert_match '^step relay left .*main .* x7$' "$(stacks events/t/step/hist)"
  assert_match '^step relay right .*main .* x11$' "$(stacks events/t/step/hist)"
}

test_return_probes_leave_stacks_as_they_were() {
  start
  put events/t/step/trigger 'hist:keys=common_stacktrace'
  tell left 5
  probe 'r:t/step_back step' 'r:t/relay_back relay' 'r:t/left_back left'
  put events/t/relay_back/trigger 'hist:keys=common_stacktrace'
  tell left 5
  assert_eq 15 "$(count_records)"
  assert_match '^step relay left .*main .* x10$' "$(stacks events/t/step/hist)"
  assert_match '^left .*main .* x5$' "$(stacks events/t/relay_back/hist)"
}

test_a_stack_travels_in_a_variable_and_a_synthetic_event() {
  start
  define 'r:t/back left'
  put synthetic_events 'blame unsigned long[] frames'
  put events/t/step/trigger 'hist:keys=common_pid:origin=common_stacktrace'
  put events/t/back/trigger 'hist:keys=common_pid:onmatch(t.step).blame($origin)'
  put events/synthetic/blame/trigger 'hist:keys=frames.stacktrace'
  put events/synthetic/blame/enable 1
  tell left 4
  assert_eq 4 "$(stacks trace | grep -c '^step relay left .*main ')"
  assert_match 'relay left .*main .* x4$' "$(stacks events/synthetic/blame/hist)"
}

test_a_synthetic_event_has_the_stack_of_its_cause() {
  start
  put synthetic_events 'echoed s64 number'
  put events/t/step/trigger 'hist:keys=n:number=n:onmatch(t.step).echoed($number)'
  put events/synthetic/echoed/trigger 'stacktrace if number == 1'
  tell right 3
  assert_match '^step relay right .*main ' "$(stacks trace)"
}

test_a_stripped_distribution_binary_unwinds_to_its_start() {
  require redis-server redis-cli
  mount_tracefs
  start_traced redis-server --port 0 --unixsocket "$TMP/socket" --save '' --logfile "$TMP/log"
  wait_until test -S "$TMP/socket"
  probe 'r:t/call call' 'r:t/command processCommand'
  define 'p:t/get getCommand'
  put events/t/get/trigger stacktrace
  redis-cli -s "$TMP/socket" get key >/dev/null
  assert_match '^getCommand call processCommand .*readQueryFromClient .*aeMain main .*_start $' \
    "$(stacks trace)"
}

run_tests "$@"
