#!/bin/bash
# What the definition files do beyond Linux's: patterns, local and static events, batches, limits.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

start_family() {
  mount_tracefs
  converse traced "$PROGRAMS/family"
}

count_lines() { wc -l <"$MNT/$1"; }
# waiting_probes COUNT: definitions that need no target.
waiting_probes() { awk -v n="$1" 'BEGIN { while (n--) print "p:big/e" n " absent:f" n " a=%di b=%si" }'; }

test_a_name_can_be_redefined_at_once() {
  start_family
  for round in {1..100}; do
    probe "p:t/e member_00 round=\\$round:u8"
    tell flood 1
    assert_match " round=$round\$" "$(records)"
    put events/t/e/enable 0
    append kprobe_events -:t/e
  done
  synchronize
  assert_eq '0 0' "$(stat_of pending_reclaim) $(stat_of probes)"
}

test_a_pattern_defines_an_event_for_each_function() {
  start_family
  probe 'p:in/ member_* n=%di:s64' "r:out/ family:member_0[0-9a-f] \$retval:s64"
  assert_eq 272 "$(count_lines kprobe_events)"
  tell all
  assert_eq 272 "$(count_records)"
  assert_match ' r_member_0f_0: .* <- member_0f\) arg1=16$' "$(records)"
  assert_eq 1 "$(hits_of p_member_c3_0)"
}

test_a_pattern_with_a_name_defines_one_event() {
  start_family
  probe 'p:t/any member_1?'
  tell all
  assert_eq t:any "$(<"$MNT/available_events")"
  assert_eq 16 "$(count_records any)"
}

test_a_pattern_tells_long_names_apart_and_lists_what_it_skips() {
  start_family
  probe 'p:t/ odd_*'
  tell odd
  assert_eq '2 2' "$(count_lines available_events) $(count_records)"
  assert_match 'odd_tiny - refused 0 t/ .+' "$(<"$MNT/utracefs/list")"
  remove_probes
  assert_eq '' "$(<"$MNT/utracefs/list")"
  assert_fails 'Invalid argument' append kprobe_events 'p nothing_like_*'
  assert_match 'No function matches' "$(<"$MNT/error_log")"
}

test_a_demangled_name_is_listed_and_deleted_in_quotes() {
  start_family
  local place='"shapes::area(long, char const*)"'
  probe "p:t/area $place side=%di:s64"
  tell odd
  assert_match ' side=7$' "$(records area)"
  assert_eq "p:t/area $place side=%di:s64" "$(<"$MNT/kprobe_events")"
  put events/t/enable 0
  append kprobe_events "-:t/area $place"
  assert_eq 0 "$(count_lines kprobe_events)"
}

test_local_events_survive_truncation_and_go_on_close() {
  start_family
  exec {own}<>"$MNT/utracefs/local_events"
  echo 'p:own/e member_00' >&"$own"
  put kprobe_events 'p:other/e member_01'
  assert_eq $'p:own/e member_00\np:other/e member_01' "$(<"$MNT/kprobe_events")"
  assert_fails 'No such file' eval "echo -:other/e >&$own"
  mkdir "$MNT/instances/a"
  put instances/a/events/own/e/enable 1
  put events/own/e/trigger traceoff
  exec {own}>&-
  assert_eq 'p:other/e member_01' "$(<"$MNT/kprobe_events")"
}

test_local_events_of_a_killed_owner_go_in_few_grace_periods() {
  start_family
  spawn bash -c "exec 3>'$MNT/utracefs/local_events'; echo 'p:own/ member_*' >&3
    echo 1 >'$MNT/events/own/enable'; touch enabled; exec sleep 600"
  wait_until test -e enabled
  tell all
  assert_eq 256 "$(count_records)"
  local before
  before=$(stat_of grace_periods)
  stop "$PID" KILL
  assert_eq 0 "$(count_lines kprobe_events)"
  synchronize
  assert_eq '0 0' "$(stat_of armed_sites) $(stat_of pending_reclaim)"
  assert_that "$(stat_of grace_periods) - $before <= 4"
}

test_static_events_are_out_of_the_other_files_reach() {
  start_family
  append utracefs/static_events 'p:app/start member_00'
  put events/app/enable 1
  : >"$MNT/dynamic_events"
  assert_fails 'No such file' append kprobe_events -:app/start
  assert_fails 'File exists' append kprobe_events 'p:app/start member_01'
  assert_eq '' "$(cat "$MNT"/{kprobe_events,dynamic_events,kprobe_profile})"
  tell all
  assert_eq 1 "$(count_records start)"
  put events/app/enable 0
  : >"$MNT/utracefs/static_events"
  assert_eq '' "$(<"$MNT/available_events")"
}

test_without_async_each_event_is_waited_for() {
  start_family
  probe 'p:t/ member_0?'
  put utracefs/async 0
  local before
  before=$(stat_of grace_periods)
  put events/t/enable 0
  assert_eq 0 "$(stat_of armed_sites)"
  : >"$MNT/kprobe_events"
  assert_eq 0 "$(stat_of pending_reclaim)"
  assert_that "$(stat_of grace_periods) - $before >= 32"
}

test_enable_files_tell_the_truth_after_a_signalled_writer() {
  start_family
  define 'p:t/ member_*'
  local enabled
  for delay in 0 0.001 0.003 0.01; do
    spawn bash -c "while :; do echo 1 >'$MNT/events/t/enable'; echo 0 >'$MNT/events/t/enable'; touch going; done"
    wait_until rm going 2>/dev/null
    sleep "$delay"
    stop "$PID" KILL
    enabled=$(cat "$MNT"/events/t/*/enable | grep -c 1 || true)
    : >"$MNT/trace"
    tell all
    assert_eq "$enabled" "$(count_records)"
  done
}

test_a_file_of_definitions_can_be_copied_in_blocks() {
  mount_tracefs
  waiting_probes 3000 | head -c -1 >lines
  dd if=lines of="$MNT/kprobe_events" bs=8k status=none
  assert_eq "$(<lines)" "$(<"$MNT/kprobe_events")"
  cat "$MNT/available_events" >names
  dd if=names of="$MNT/set_event" bs=1M status=none
  assert_eq 1 "$(<"$MNT/events/big/enable")"
}

test_the_limit_on_events_is_explained() {
  ! is_sanitized || skip 'it takes too long with a sanitizer'
  mount_tracefs
  waiting_probes 65001 >lines
  assert_fails 'No space left' dd if=lines of="$MNT/kprobe_events" bs=8M
  assert_eq 65000 "$(stat_of events)"
  assert_match 'the limit is 65000' "$(<"$MNT/error_log")"
  append kprobe_events -:e7
  define 'p:again absent:f'
}

test_a_reference_counter_must_agree_with_earlier_probes_that_have_none() {
  mount_tracefs
  append uprobe_events "p:t/plain $PROGRAMS/doubler:0x1000"
  assert_fails 'Invalid argument' append uprobe_events "p:t/counted $PROGRAMS/doubler:0x1000(0x4000)"
  assert_match 'different reference counter' "$(<"$MNT/error_log")"
  append uprobe_events -:t/plain
  append uprobe_events "p:t/counted $PROGRAMS/doubler:0x1000(0x4000)"
}

test_a_uprobe_path_is_the_writers_even_through_the_mount() {
  mount_tracefs
  cp "$PROGRAMS/family" mine
  cd "$MNT"
  echo 'p:t/e ../mine:0x1000' >>uprobe_events
  assert_fails 'Not a directory' append uprobe_events 'p ./trace/x:0x10'
  assert_eq 'p:t/e ../mine:0x0000000000001000' "$(<uprobe_events)"
}

run_tests "$@"
