#!/bin/bash
# Triggers act at their record's time, and histograms account for every hit.
# shellcheck source=tests/lib/harness.sh
# shellcheck disable=SC2016 # $name is a histogram's variable
. "$(dirname "$0")/../lib/harness.sh"

start() {
  mount_tracefs
  converse traced "$PROGRAMS/call_chain"
  define 'p:t/step step n=%di:s64' 'p:t/signal signal_step n=%di:s64'
}

# The daemon sees none of these hits until the last has been made.
tell_behind_its_back() {
  freeze "$DAEMON"
  tell "$@"
  kill -CONT "$DAEMON"
}

numbers() { sed -n "s/.* $1: .* n=//p" "$MNT/${2:-trace}"; }
total() { awk -v name="$2:" '$1 == name { sum += $2 } END { print sum + 0 }' "$MNT/events/$1/hist"; }

test_traceoff_keeps_its_own_record_and_none_after() {
  start
  put events/t/step/enable 1
  put events/t/step/trigger 'traceoff if n == 700'
  tell_behind_its_back left 2000
  assert_eq "$(seq 0 700)" "$(numbers step)"
  assert_eq 0 "$(<"$MNT/tracing_on")"
}

test_traceoff_cuts_other_threads_at_the_same_moment() {
  start
  put events/t/step/enable 1
  put events/t/signal/trigger 'traceoff if n == 300'
  tell_behind_its_back turns 500
  assert_eq "$(seq 0 299)" "$(numbers step)"
}

test_enable_event_loses_no_hit_that_follows() {
  start
  put events/t/signal/trigger 'enable_event:t:step:1 if n == 100'
  put events/t/step/trigger 'disable_event:t:step if n == 400'
  tell_behind_its_back turns 500
  assert_eq "$(seq 100 399)" "$(numbers step)"
}

test_disable_event_stops_an_event_without_triggers_on_the_same_thread() {
  start
  define 'r:t/done step'
  put events/t/step/enable 1
  put events/t/done/trigger disable_event:t:step
  tell_behind_its_back left 1000
  assert_eq 0 "$(numbers step)"
}

test_snapshot_splits_the_trace_at_its_record() {
  start
  put events/t/step/enable 1
  put events/t/step/trigger 'snapshot:1 if n >= 250'
  tell_behind_its_back left 1000
  assert_eq "$(seq 0 250)" "$(numbers step snapshot)"
  assert_eq "$(seq 251 999)" "$(numbers step)"
}

test_a_start_on_one_thread_pairs_with_its_end_on_another() {
  start
  put synthetic_events 'handover u64 nsecs'
  put events/t/signal/trigger 'hist:keys=n:sent=common_timestamp'
  put events/t/step/trigger 'hist:keys=n:nsecs=common_timestamp-$sent:onmatch(t.signal).handover($nsecs)'
  put events/synthetic/handover/trigger 'hist:keys=nsecs.log2 if nsecs < 100000000000'
  tell turns 2000
  assert_eq 2000 "$(total synthetic/handover Hits)"
}

test_a_histogram_reports_the_hits_that_a_full_ring_lost() {
  start
  put synthetic_events 'echoed s64 number'
  put events/t/step/trigger 'hist:keys=common_pid:number=n:onmatch(t.step).echoed($number)'
  put events/synthetic/echoed/trigger 'hist:keys=number.log2'
  tell_behind_its_back left 2000000
  local event
  for event in t/step synthetic/echoed; do
    assert_that "$(total "$event" Lost) > 0"
    assert_eq 2000000 $(($(total "$event" Hits) + $(total "$event" Lost))) "$event"
  done
  append events/synthetic/echoed/trigger 'hist:keys=number.log2:clear'
  tell left 10
  assert_eq 10 "$(total synthetic/echoed Hits)"
  assert_no_match Lost "$(<"$MNT/events/synthetic/echoed/hist")"
}

test_a_histogram_reports_the_returns_that_maxactive_missed() {
  start
  define 'r4:t/back descend depth=$retval:s64'
  put events/t/back/trigger 'hist:keys=depth'
  tell descend 100
  assert_that "$(total t/back Lost) > 0"
  assert_eq 100 $(($(total t/back Hits) + $(total t/back Lost)))
}

test_triggers_come_and_go_under_load() {
  start
  put synthetic_events 'echoed s64 number'
  append events/t/step/trigger 'hist:keys=common_pid'
  local round action='hist:keys=n.log2:number=n:onmatch(t.step).echoed($number) if n > 0'
  for ((round = 0; round < 30; round++)); do
    say turns 2000
    mkdir "$MNT/instances/other"
    put instances/other/events/synthetic/echoed/trigger 'hist:name=shared:keys=number.log2'
    append events/t/step/trigger "$action"
    append events/t/step/trigger "enable_event:t:step if n & $round"
    put events/t/step/filter "n == $round"
    assert_match Totals "$(<"$MNT/instances/other/events/synthetic/echoed/hist")"
    rmdir "$MNT/instances/other"
    append events/t/step/trigger '!enable_event:t:step'
    append events/t/step/trigger "!$action"
    hear
  done
  assert_eq 60000 $(($(total t/step Hits) + $(total t/step Lost)))
}

test_removing_the_last_trigger_restores_the_code() {
  start
  put events/t/step/trigger 'enable_event:t:signal if n < 0'
  assert_eq 2 "$(stat_of armed_sites)"
  assert_fails busy append kprobe_events '-:t/signal'
  put events/t/step/trigger '!enable_event:t:signal'
  synchronize
  assert_eq 0 "$(stat_of armed_sites)"
  append kprobe_events '-:t/'
}

run_tests "$@"
