#!/bin/bash
# Probes that are too close for a jump each share one.
# shellcheck disable=SC2016
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

define_markers() {
  local name
  for name in first second third odd; do define "t:t/ neighbours:near:$name n=\$arg1"; done
}

turn() { put "events/t/$1/enable" "$2" || fail "$(tail -n 3 "$MNT/error_log")"; }

# What one call of `marked`, with the argument 0, records.
one_call() {
  put trace ''
  tell 'call 1'
  records | awk '{ printf "%s%s ", $5, $NF }'
}

test_markers_in_a_row_come_and_go_in_any_order() {
  local order name on
  local -A record=([first]='first:n=0 ' [second]='second:n=7 ' [third]='third:n=0 ') is_on
  for order in 'first second third' 'first third second' 'second first third' \
    'second third first' 'third first second' 'third second first'; do
    mount_tracefs
    converse traced "$PROGRAMS/neighbours"
    define_markers
    is_on=([first]=0 [second]=0 [third]=0)
    for on in 1 0 1; do
      for name in $order; do
        turn "$name" "$on"
        is_on[$name]=$on
        synchronize
        assert_eq "$(for each in first second third; do
          ((!is_on[$each])) || printf %s "${record[$each]}"
        done)" "$(one_call)" "$order: $name $on"
        tell semaphores
        assert_eq $((is_on[first] * 100 + is_on[second] * 10 + is_on[third])) "$REPLY"
      done
      ((on)) || assert_eq 0 "$(stat_of armed_sites)"
    done
    assert_eq 3 "$(grep -c ' shared armed ' "$MNT/utracefs/list")"
    hang_up
    unmount_tracefs
  done
}

test_a_marker_before_a_branch_target_is_reached_from_an_earlier_jump() {
  mount_tracefs
  converse traced "$PROGRAMS/neighbours"
  probe 't:t/ neighbours:near:odd n=$arg1'
  tell 'call 4'
  assert_eq 'n=9 n=13' "$(records odd | awk '{ print $NF }' | xargs)"
  hang_up
}

test_no_hit_is_lost_while_a_probe_changes_patches() {
  local function offset
  mount_tracefs
  converse traced "$PROGRAMS/neighbours"
  for offset in 6 4 8 2 0; do
    for function in dense_{0..7}{0..7}; do echo "p:at$offset/${function}_$offset $function+$offset"; done
  done >"$MNT/kprobe_events"
  put events/at6/enable 1
  tell spin
  for offset in 4 8 2 0; do put "events/at$offset/enable" 1; done
  for offset in 4 0 8 2; do put "events/at$offset/enable" 0; done
  synchronize
  tell stop
  assert_eq "$REPLY" "$(awk '$1 ~ /_6$/ { print $2 + $3 }' "$MNT/kprobe_profile" | sort -u)"
  hang_up
}

test_a_probe_stays_when_its_neighbour_cannot_be_armed() {
  mount_tracefs
  converse traced "$PROGRAMS/neighbours"
  define_markers
  turn second 1
  put utracefs/allow_pause 0
  assert_fails busy put events/t/first/enable 1
  assert_match 'needs a pause' "$(<"$MNT/error_log")"
  synchronize
  assert_eq 'second:n=7 ' "$(one_call)"
  put utracefs/allow_pause 1
  turn first 1
  assert_eq 'first:n=0 second:n=7 ' "$(one_call)"
  hang_up
}

test_guests_beside_a_return_probe_work_in_new_programs_and_children() {
  local run
  mount_tracefs
  probe 'r:t/back neighbours:dense_00 $retval' 'p:t/inside neighbours:dense_00+2 %ax'
  put options/userstacktrace 1
  for run in 1 2 3; do
    converse traced "$PROGRAMS/neighbours"
    tell 'call 2'
    tell fork
    hang_up
    assert_eq "$((run * 3)) $((run * 3))" "$(hits_of back) $(hits_of inside)"
  done
  assert_that "$(stat_of stencil_starts) > 0"
  assert_match '=> +dense_00' "$(records)"
}

test_a_new_daemon_takes_over_a_shared_patch() {
  mount_tracefs
  converse traced "$PROGRAMS/neighbours"
  define_markers
  put events/t/enable 1
  kill_daemon
  tell 'call 2'
  mount_tracefs
  "$UTRACEFS" attach "$MNT" "$PID"
  tell semaphores
  assert_eq 0 "$REPLY"
  define_markers
  probe 'p:t/other dense_01'
  turn third 1
  assert_eq 'third:n=0 other:(dense_01+0x0/0xb) ' "$(one_call)"
  hang_up
}

run_tests "$@"
