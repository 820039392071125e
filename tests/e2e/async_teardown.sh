#!/bin/bash
# Disable and remove return at once, and what they leave is done in batches behind them.
TIME_LIMIT=400
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

define_events() {
  local n
  for ((n = 0; n < $1; n++)); do echo "p:t/e$n pair_$((n % 4)) a=%di"; done >>"$MNT/kprobe_events"
  put events/t/enable 1
}

test_four_threads_give_every_record_and_none_after_disable() {
  mount_tracefs
  converse traced "$PROGRAMS/callers"
  put buffer_size_kb 4096
  probe 'p:t/pair pair_0 n=%di:s64 thread=%si:s64'
  tell 'intact'
  assert_eq 0 "$REPLY" "unpatched while armed"
  tell 'burst 5000'
  put events/t/pair/enable 0
  tell 'burst 5000'
  # Each thread's numbers come in order, under one pid, and time never runs back.
  assert_eq '20000 0' "$(records pair | awk '
    { n = substr($(NF - 1), 3); thread = $NF
      if (n != next_of[thread]++ || (n > 0 && pid[thread] != $1) || $4 + 0 < time) wrong++
      pid[thread] = $1; time = $4 + 0 }
    END { print NR, wrong + 0 }')" "records, and wrong ones"
  remove_probes
  synchronize
  tell 'intact'
  assert_eq 1 "$REPLY" "unpatched after a sync"
  assert_eq 0 "$(stat_of armed_sites)"
  assert_eq 0 "$(stat_of pending_reclaim)"
  hang_up
}

test_hits_that_still_wait_for_the_drain_count_after_a_disable() {
  mount_tracefs
  converse traced "$PROGRAMS/callers"
  probe 'p:t/pair pair_0 n=%di:s64'
  exec 7>"$MNT/events/t/pair/enable"
  freeze "$DAEMON"
  tell 'burst 100000'
  kill -CONT "$DAEMON"
  echo 0 >&7
  exec 7>&-
  tell 'burst 10'
  assert_eq 400000 "$(hits_of pair)"
  hang_up
}

test_writers_that_give_way_to_each_other_leave_the_truth() {
  mount_tracefs
  converse traced "$PROGRAMS/callers"
  seq -f 'p:t/e%g pair_0' 8000 >definitions
  dd if=definitions bs=1M status=none >>"$MNT/kprobe_events"
  local round n
  for round in {0..5}; do
    put events/t/enable 0
    spawn put events/t/enable 1
    # Single events are disabled at every stage of that write, and in some rounds then all.
    for ((n = 1; n <= (round % 2 ? round * 2 : 400); n++)); do put "events/t/e$n/enable" 0; done
    ((round % 2 == 0)) || append set_event '!t:*'
    finish
    assert_eq '' "$(comm -3 <(sed 's|:|/|' "$MNT/set_event" | sort) \
      <(awk '$4 == "armed" { print $6 }' "$MNT/utracefs/list" | sort) | head -n 3)" "enabled or armed only"
  done
  put events/t/enable 0
  spawn put kprobe_events ''
  put kprobe_events ''
  finish
  synchronize
  assert_eq '0 0 0' "$(stat_of probes) $(stat_of pending_reclaim) $(stat_of armed_sites)"
  hang_up
}

test_without_async_a_disable_waits_for_each_event_and_restores_once() {
  mount_tracefs
  converse traced "$PROGRAMS/callers"
  define_events 16
  put utracefs/async 0
  put events/t/enable 0
  assert_eq '16 1' "$(stat_of grace_periods) $(stat_of optimizer_runs)"
  tell 'intact'
  assert_eq 1 "$REPLY" "unpatched with no sync"
  hang_up
}

test_a_write_for_each_of_256_events_costs_few_grace_periods() {
  mount_tracefs
  converse traced "$PROGRAMS/callers"
  define_events 256
  tell 'burst 10'
  local n
  for ((n = 0; n < 256; n++)); do put "events/t/e$n/enable" 0; done
  for ((n = 0; n < 256; n++)); do append kprobe_events "-:t/e$n"; done
  wait_until prints 0 stat_of pending_reclaim
  assert_that "$(stat_of grace_periods) <= 8 && $(stat_of grace_periods) >= 1"
  assert_that "$(stat_of optimizer_runs) <= 8"
  wait_until prints 0 stat_of armed_sites
  hang_up
}

test_without_async_each_event_waits_for_itself() {
  mount_tracefs
  converse traced "$PROGRAMS/callers"
  define_events 16
  put utracefs/async 0
  remove_probes
  assert_that "$(stat_of grace_periods) >= 16"
  assert_eq 0 "$(stat_of pending_reclaim)"
  tell 'intact'
  assert_eq 1 "$REPLY" "unpatched with no sync"
  hang_up
}

test_enabling_a_site_that_awaits_the_optimizer_costs_no_patch() {
  mount_tracefs
  converse traced "$PROGRAMS/callers"
  define_events 1
  local before n
  before=$(stat_of patches)
  for ((n = 0; n < 50; n++)); do
    put events/t/e0/enable 0
    put events/t/e0/enable 1
  done
  assert_eq $((2 * $(stat_of optimizer_runs))) $(($(stat_of patches) - before)) patches
  assert_that "$(stat_of optimizer_runs) < 25"
  hang_up
}

test_a_thread_held_in_a_handler_delays_only_its_own_freeing() {
  mount_tracefs
  converse traced "$PROGRAMS/stepper"
  local n
  for ((n = 0; n < 256; n++)); do echo "p:t/e$n stepper:stepped a=%di"; done >>"$MNT/kprobe_events"
  put events/t/enable 1
  tell 'call 1'
  tell 'hold'
  assert_eq 1 "$REPLY" "the thread is inside a handler"

  for ((n = 0; n < 256; n++)); do put "events/t/e$n/enable" 0; done
  for ((n = 0; n < 256; n++)); do append kprobe_events "-:t/e$n"; done
  wait_until prints 0 stat_of armed_sites
  assert_that "$(stat_of grace_periods) >= 1 && $(stat_of grace_periods) <= 8"
  # These would take the slots that the thread is reading, had they been freed.
  for ((n = 0; n < 256; n++)); do echo "p:t/e$n stepper:stepped b=%si"; done >>"$MNT/kprobe_events"
  put events/t/enable 1
  put trace ''
  assert_eq 256 "$(stat_of pending_reclaim)"

  tell 'release'
  synchronize
  assert_eq 0 "$(stat_of pending_reclaim)"
  assert_eq 0 "$(stat_of stale_reads)"
  assert_eq 0 "$(count_records)" "records from the removed probes' slots"
  hang_up
}

test_random_changes_under_threads_and_signals_never_touch_a_freed_slot() {
  mount_tracefs
  converse traced "$PROGRAMS/callers"
  put buffer_size_kb 64
  # A sanitized daemon needs a gentler storm, or each write waits for a full ring to be drained.
  local steps=1500 nap=3
  ! is_sanitized || steps=300 nap=60
  tell "storm $nap"
  RANDOM=20200116
  local step n defined=() seen=0 wrong count
  for ((step = 1; step <= steps; step++)); do
    n=$((RANDOM % 12))
    if [[ -z ${defined[n]-} ]]; then
      case $((RANDOM % 3)) in
        0) define "p:t/e$n pair_$((RANDOM % 4)) a=%di:s64 b=%si:s64" ;;
        1) define "p:t/e$n pair_$((RANDOM % 4)) name=\\\"e$n\" a=%di:s32 b=%si:s16" ;;
        2) define "r4:t/e$n pair_$((RANDOM % 4)) a=\$arg1:s64 b=\$arg2:s64" ;;
      esac
      defined[n]=1
      put "events/t/e$n/enable" 1
    elif ((RANDOM % 2)); then
      put "events/t/e$n/enable" $((RANDOM % 4 != 0))
    else
      put "events/t/e$n/enable" 0
      append kprobe_events "-:t/e$n"
      defined[n]=''
      ((RANDOM % 2)) || synchronize
    fi
    ((step % 100 == 0)) || continue
    # A removal empties the buffer, and the threads may all have napped since.
    [[ -z $(<"$MNT/set_event") ]] || wait_until grep -q ' a=' "$MNT/trace"
    read -r count wrong < <(records | awk '/ a=/ { count++
      if (substr($NF, 3) != substr($(NF - 1), 3) + 1000) wrong++
      if (/name=/ && $(NF - 2) != "name=\"" substr($5, 1, length($5) - 1) "\"") wrong++ }
      END { print count + 0, wrong + 0 }')
    assert_eq 0 "$wrong" "wrong records"
    seen=$((seen + count))
  done
  tell 'calm'
  remove_probes
  synchronize
  assert_that "$seen > 0" records
  is_sanitized || assert_that "$(stat_of missed_events) > 0" "hits that interrupted a handler"
  assert_eq 0 "$(stat_of stale_reads)" "handlers that met a freed slot"
  assert_eq 0 "$(stat_of dropped_targets)"
  assert_eq 0 "$(stat_of draining_pools)"
  tell 'intact'
  assert_eq 1 "$REPLY" "unpatched at the end"
  hang_up
}

run_tests "$@"
