#!/bin/bash
# Fetching never faults, and no hit is lost without being counted.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

start_pointers() {
  mount_tracefs
  converse traced "$PROGRAMS/pointers"
  probe 'p:t/take take which=%di:u8 word=+0(%si):x32 deep=+0(+0(%si)):string text=+0(%si):string'
}

text_of() { records take | sed -n "s/.* which=$1 .* text=//p"; }

test_bad_pointers_give_faults_and_long_strings_are_cut() {
  start_pointers
  tell 'pass'
  local which
  for which in 0 1 2 6; do assert_eq '(fault)' "$(text_of "$which")" "pointer $which"; done
  assert_eq '"on the stack"' "$(text_of 3)"
  assert_eq '"in the module"' "$(text_of 4)"
  assert_match '^"x{3900,4000}"$' "$(text_of 5)"
  assert_eq '"straddles"' "$(text_of 7)"
  assert_eq '"last"' "$(text_of 8)"
  assert_match 'which=6 word=0x78787878 deep=\(fault\)' "$(records)"
  assert_match 'which=7 word=0x61727473 deep=\(fault\)' "$(records)"
  assert_match 'which=1 word=0x0 ' "$(records)"
  hang_up
}

test_under_a_seccomp_filter_only_known_memory_is_read() {
  start_pointers
  tell 'filter'
  assert_eq '"on the stack" "in the module" (fault)' "$(text_of 3) $(text_of 4) $(text_of 7)"
  hang_up
}

test_module_data_that_has_been_protected_is_not_loaded() {
  start_pointers
  tell 'protect'
  assert_eq '"on the stack" (fault)' "$(text_of 3) $(text_of 4)"
  hang_up
}

test_a_full_ring_drops_hits_and_counts_them() {
  mount_tracefs
  converse traced "$PROGRAMS/doubler"
  probe 'p:t/twice twice a=%di b=%si'
  freeze "$DAEMON"
  tell 'call 600000'
  kill -CONT "$DAEMON"
  local hits
  hits=$(hits_of twice)
  assert_that "$hits >= 32768 && $hits < 600000"
  assert_eq 600000 $((hits + $(stat_of lost_events))) "recorded and lost"
  assert_eq "$(stat_of lost_events)" "$(misses_of twice)"
  tell 'call 10'
  assert_eq $((hits + 10)) "$(hits_of twice)"
  hang_up
}

test_a_flood_can_be_made_to_wait_but_not_for_a_stopped_daemon() {
  mount_tracefs
  converse traced "$PROGRAMS/doubler"
  put utracefs/wait_when_full 1
  probe 'p:t/twice twice a=%di b=%si'
  put events/t/twice/trigger hist:keys=a.log2
  tell 'call 2000000'
  assert_eq '2000000 0' "$(hits_of twice) $(stat_of lost_events)"
  freeze "$DAEMON"
  tell 'call 600000'
  kill -CONT "$DAEMON"
  assert_eq 2600000 $(($(hits_of twice) + $(stat_of lost_events))) "recorded and lost"
  hang_up
}

test_a_handler_left_by_longjmp_does_not_silence_its_thread() {
  mount_tracefs
  converse traced "$PROGRAMS/stepper"
  probe 'p:t/stepped stepped'
  tell 'call 1'
  tell 'escape'
  tell 'call 10'
  assert_eq '12 0' "$(hits_of stepped) $(misses_of stepped)"
  remove_probes
  synchronize
  hang_up
}

test_a_program_that_limits_its_address_space_keeps_room_and_stays_traced() {
  mount_tracefs
  probe 'p:t/chdir libc:chdir path=+0(%di):string'
  # shellcheck disable=SC2016
  assert_eq 1288894 "$(traced bash -c 'cd /; ulimit -v 150000; x=$(seq 200000); cd /dev; echo ${#x}')"
  assert_eq '"/" "/dev"' "$(records chdir | sed 's/.*path=//' | paste -sd ' ')"
}

test_every_function_of_libc_that_a_glob_accepts_can_be_enabled_at_once() {
  mount_tracefs
  converse traced "$PROGRAMS/doubler"
  probe 'p:c/ libc:*'
  assert_match ' libc:vfork\+0x0 [a-z+]+ armed ' "$(cat "$MNT/utracefs/list")"
  tell 'call 3'
  hang_up
}

# A marker is stamped by the daemon's own clock, so hits must fall between two of them.
assert_stamps_agree_with_the_clock() {
  mount_tracefs
  converse traced "$PROGRAMS/doubler"
  probe 'p:t/twice twice'
  local round
  for round in 1 2 3 4 5; do
    put trace_marker "round $round"
    tell 'call 1'
  done
  assert_eq 'mtmtmtmtmt' "$(records | awk '{ printf "%s", /twice/ ? "t" : "m" }')"
  hang_up
}

test_stamps_from_the_tsc_are_monotonic_time() { assert_stamps_agree_with_the_clock; }

test_stamps_work_without_the_tsc() {
  export UTRACEFS_CLOCK=monotonic
  assert_stamps_agree_with_the_clock
}

test_the_agent_imports_nothing_for_the_hit_path_and_changes_no_vector_register() {
  require objdump nm
  local agent=$BUILD_DIR/lib/utracefs/libutracefs-agent.so
  assert_eq '' "$(nm -Du --without-symbol-versions "$agent" | awk '{ print $2 }' |
    grep -vxE '__asan_init|__environ|__register_atfork|__rseq_offset|_r_debug|dl_iterate_phdr|getauxval|gnu_get_libc_version' || true)"
  # A fetch of %xmmN stores that register, which changes nothing.
  assert_no_match '%[xyz]?mm[0-9]|%st' "$(objdump -d --no-show-raw-insn "$agent" | grep -F % |
    grep -vE 'utracefs_stub_records|movups %xmm[0-9]+,[^%]*\(')"
}

run_tests "$@"
