#!/bin/bash
# The profile by call path, the overhead budget, and $duration. A sleep gives only a least time.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"
# shellcheck source=tests/lib/call_graph.sh
. "$SOURCE_DIR/tests/lib/call_graph.sh"

readonly MS=1000000

start_profile() {
  start_call_graph "$@"
  put function_profile_enabled 1
}

# As "root;leaf CALLS", sorted.
paths() {
  awk -F '\t' '!/^#/ { sub(/^cg_/, "", $4); path[$1] = ($2 ? path[$2] ";" : "") $4; print path[$1], $6 }' \
    "$MNT/utracefs/profile_paths" | sort | xargs
}

test_counts_are_exact_and_self_times_add_up() {
  start_profile
  tell threads 10000
  tell call 5
  put function_profile_enabled 0
  tell call 5
  assert_eq 'root 40005 root;branch 40005 root;branch;leaf 80010 root;leaf 40005' "$(paths)"
  assert_eq 120015 "$(profiled cg_leaf CALLS)"
  assert_eq "$(profiled cg_root TOTAL)" \
    "$(($(profiled cg_root SELF) + $(profiled cg_branch SELF) + $(profiled cg_leaf SELF)))"
  assert_eq '0 0 0' "$(profile_stat lost) $(profile_stat unwound) $(profile_stat unfinished)"

  assert_eq 120015 "$(cat "$MNT"/trace_stat/function* | awk '$1 == "cg_leaf" { n += $2 } END { print n }')"
  assert_match '^  cg_root {25}[ 0-9]{10}(    [0-9.]+ us *){3}$' "$(cat "$MNT"/trace_stat/function*)"
  put function_profile_enabled 1
  assert_eq '' "$(paths)"
}

test_recursion_counts_once_in_a_total() {
  start_profile
  tell recurse 50
  assert_eq 51 "$(profiled cg_recurse CALLS)"
  assert_eq "$(profiled cg_recurse MAX)" "$(profiled cg_recurse TOTAL)"
  assert_eq "$(profiled cg_recurse SELF)" "$(profiled cg_recurse TOTAL)"
  assert_that "$(profiled cg_recurse P50) >= 9 * $MS"
}

test_the_time_after_a_catch_or_a_longjmp_is_the_catchers() {
  start_profile
  tell throw 100
  tell jump 100
  assert_that "$(profiled cg_catcher SELF) >= 100 * $MS && $(profiled cg_lander SELF) >= 100 * $MS"
  assert_eq 4 "$(profile_stat unwound)"
}

test_open_calls_count_until_the_profile_or_their_process_ends() {
  start_profile 'cg_wait main'
  say wait
  wait_until prints 1 profiled cg_wait CALLS
  converse traced "$PROGRAMS/call_graph"
  tell nap 50
  stop "$PID" KILL
  put function_profile_enabled 0
  assert_eq 2 "$(profile_stat unfinished)"
  assert_that "$(profiled cg_wait TOTAL) >= 50 * $MS"
}

test_counts_are_exact_while_the_daemon_does_not_run() {
  start_profile 'cg_batch cg_leaf'
  tell batch 1
  local each
  each=$(profiled cg_leaf CALLS)
  freeze "$DAEMON"
  tell batch 40
  kill -CONT "$DAEMON"
  assert_eq "$((41 * each)) 0" "$(profiled cg_leaf CALLS) $(stat_of lost_events)"
}

# Prints the paths and the counts of a profile of every way to leave a call.
profile_everything() {
  put function_profile_enabled 1
  local command
  for command in 'call 3' 'tail 2' 'recurse 300' 'throw 0' 'jump 0' signal coroutine 'threads 100'; do
    tell "$command"
  done
  put function_profile_enabled 0
  paths
  cat "$MNT/utracefs/profile_stats"
}

test_the_targets_sums_equal_the_daemons() {
  start_call_graph
  local in_target
  in_target=$(profile_everything)
  assert_match 'unwound [1-9]' "$in_target"
  put set_ftrace_notrace_pid 1
  assert_eq "$in_target" "$(profile_everything)"
}

test_a_graph_that_starts_later_leaves_the_profiles_open_calls() {
  start_profile 'cg_wait cg_leaf cg_root'
  tell call 5
  say wait
  wait_until prints 1 profiled cg_wait CALLS
  put current_tracer function_graph
  tell x
  tell call 2
  assert_eq '7 0 0' "$(profiled cg_root CALLS) $(profile_stat unfinished) $(profile_stat in_flight)"
  assert_that "$(profiled cg_wait MAX) > 0"
  assert_eq 2 "$(grep -c 'cg_root() {' "$MNT/trace")"
}

test_nosleep_time_leaves_out_a_nap() {
  start_profile cg_nap
  put current_tracer function_graph
  put trace_options nosleep-time
  tell nap 300
  assert_that "0 < $(profiled cg_nap MAX) && $(profiled cg_nap MAX) < 100 * $MS"
  assert_no_match '@ ' "$(grep -v '^#' "$MNT/trace")"
  put options/sleep-time 1
  tell nap 300
  assert_that "$(profiled cg_nap MAX) >= 299 * $MS"
  assert_match '@ ' "$(grep -v '^#' "$MNT/trace")"
}

test_lost_hits_are_counted_and_never_paired() {
  start_call_graph 'cg_batch cg_leaf'
  put set_ftrace_pid "$PID" # so the daemon needs the hits
  put function_profile_enabled 1
  freeze "$DAEMON"
  tell batch 40
  kill -CONT "$DAEMON"
  tell batch 1
  put function_profile_enabled 0
  assert_that "$(profile_stat lost) > 0"
  assert_eq "$(stat_of lost_events)" "$(profile_stat lost)"
  assert_eq 0 "$(profile_stat unwound)"
}

keeps_busy_until_dropped() {
  tell batch 2
  [[ $(column_of untraced_functions cg_leaf STATE) == dropped ]]
}

test_the_budget_drops_the_hot_short_function_and_keeps_its_caller() {
  start_call_graph
  local mistake
  for mistake in -1 101 five nan 5% ''; do assert_fails 'Invalid argument' put utracefs/overhead "$mistake"; done
  put utracefs/overhead 7.5
  assert_eq 7.5 "$(cat "$MNT/utracefs/overhead")"
  put function_profile_enabled 1
  wait_until keeps_busy_until_dropped
  local calls batches
  calls=$(profiled cg_leaf CALLS) batches=$(profiled cg_batch CALLS)
  tell batch 100
  assert_eq "dropped $calls" "$(profiled cg_leaf STATE) $(profiled cg_leaf CALLS)"
  assert_eq "$calls" "$(column_of untraced_functions cg_leaf CALLS)"
  assert_eq "traced $((batches + 100))" "$(profiled cg_batch STATE) $(profiled cg_batch CALLS)"
  assert_no_match cg_leaf "$(cat "$MNT/enabled_functions")"
}

keeps_busy_until_its_probe_is_dropped() {
  tell batch 2
  grep -q 'dropped.*the event leaf' "$MNT/utracefs/untraced_functions"
}

test_the_budget_drops_the_hot_probe_of_an_event() {
  start_call_graph
  put utracefs/overhead 5
  probe 'p:t/leaf cg_leaf' 'p:t/nap cg_nap'
  wait_until keeps_busy_until_its_probe_is_dropped
  put trace ''
  tell batch 1
  tell nap 0
  assert_eq '0 2' "$(records leaf | wc -l) $(records nap | wc -l)"
}

test_duration_is_a_field_like_any_other() {
  start_call_graph
  probe 'r:t/nap cg_nap asked=$arg1:u64 took=$duration' 'p:t/deep cg_recurse%return took=$duration'
  assert_match 'field:u64 took;' "$(cat "$MNT/events/t/nap/format")"
  put events/t/nap/filter "took >= 29900000 && asked > 0"
  put events/t/deep/trigger 'hist:keys=took.log2'
  local before=${EPOCHREALTIME/./} took
  tell nap 30
  took=$(records nap | sed 's/.* asked=30 took=//')
  assert_that "$took <= (${EPOCHREALTIME/./} - $before) * 1001"

  tell recurse 9
  assert_match 'Hits: 10$' "$(cat "$MNT/events/t/deep/hist")"
  records deep | sed 's/.*took=//' >durations
  assert_eq "$(sort -nu durations)" "$(cat durations)" "outer calls take longer"
  assert_fails 'Invalid argument' append kprobe_events 'p:t/bad cg_nap $duration'
  assert_fails 'Invalid argument' append kprobe_events 'r:t/bad cg_nap +0($duration)'
}

test_duration_follows_more_calls_than_a_pool_holds() {
  start_call_graph
  probe 'r:t/deep cg_recurse took=$duration'
  tell recurse 4999
  records deep | sed 's/.*took=//' >durations
  assert_eq '5000 0' "$(wc -l <durations) $(stat_of missed_events)"
  assert_eq "$(sort -n durations)" "$(cat durations)" "outer calls take longer"
}

run_tests "$@"
