#!/bin/bash
# Hits inside the allocator, with signals blocked, and in signal handlers.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

# Probes the entry, the second instruction and the return of successor().
start_with_probes() {
  mount_tracefs
  converse traced "$PROGRAMS/awkward_hits"
  probe 'p:t/entry successor' 'p:t/middle successor+7' 'r:t/leave successor'
}

expect_hits() { assert_eq "$1 $1 $1" "$(hits_of entry) $(hits_of middle) $(hits_of leave)"; }

test_a_threads_first_hit_may_be_in_libcs_core() {
  mount_tracefs
  converse traced "$PROGRAMS/awkward_hits"
  local name
  for name in malloc free mmap memcpy pthread_mutex_lock; do
    probe "p:t/$name libc:$name first=%di:u64 second=%si:u64 third=%dx:u64" "r:t/${name}_return libc:$name"
  done
  tell 'libc 20'
  assert_eq 20 "$(records malloc | grep -c 'first=777 ')"
  assert_eq 20 "$(records mmap | grep -c 'second=777 ')"
  assert_eq 20 "$(records memcpy | grep -c 'third=777$')"
  for name in malloc free mmap memcpy pthread_mutex_lock; do
    assert_that "$(hits_of "$name") >= 20" "$name"
    assert_eq "$(hits_of "$name")" "$(hits_of "${name}_return")" "the returns of $name"
  done
  hang_up
}

test_a_thread_may_block_every_signal() {
  start_with_probes
  tell 'blocked 100'
  expect_hits 100
  hang_up
}

test_the_programs_own_handlers_may_hit_on_a_small_stack() {
  start_with_probes
  tell 'handlers 50'
  expect_hits 100
  hang_up
}

test_a_nested_hit_is_recorded_or_counted() {
  start_with_probes
  tell 'storm 2000'
  local event
  for event in entry middle leave; do
    assert_eq "$REPLY" $(($(hits_of "$event") + $(misses_of "$event"))) "hits and misses of $event"
  done
  assert_that "$(stat_of missed_events) > 0" "no signal arrived inside a handler"
  hang_up
}

run_tests "$@"
