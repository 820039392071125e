#!/bin/bash
# A fetch loads directly only from memory that cannot go unseen.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

ROUTES=(munmap mprotect own_instruction generated_code map_fixed move_away move_over guard key
  userfaultfd io_uring shmat process_madvise)

start_probed() {
  mount_tracefs
  probe 'p:t/show vanishing:show text=+0(%di):string'
}

texts() { records show | sed 's/.* text=//' | paste -sd ' '; }
attach() { "$UTRACEFS" attach "$MNT" "$PID"; }

# take_away ROUTE: fails if this machine has no such route.
take_away() {
  tell "$1"
  ((REPLY == 0)) || echo "this machine has no $1 for such memory" >&2
  ((REPLY == 0))
}

# The kernel reads past a protection key, so the text may still be there.
assert_gone() {
  if [[ $1 == key ]]; then assert_match '^("text"|\(fault\))$' "$2"; else assert_eq '(fault)' "$2" "$1"; fi
}

check_routes() {
  local route
  start_probed
  for route in "${ROUTES[@]}"; do
    put trace ''
    converse traced "$PROGRAMS/vanishing" "$1"
    tell show
    assert_eq '"text"' "$(texts)"
    put trace ''
    if take_away "$route"; then
      tell show
      assert_gone "$route" "$(texts)"
    fi
    hang_up
  done
}

test_the_executable_may_go_by_any_route() { check_routes executable; }
test_the_first_stack_may_go_by_any_route() { check_routes main_stack; }
test_a_threads_stack_may_go_by_any_route() { check_routes thread_stack; }

test_memory_may_have_gone_before_an_attach() {
  local route
  start_probed
  for route in executable:mprotect executable:guard main_stack:guard thread_stack:guard \
    executable:key thread_stack:userfaultfd; do
    put trace ''
    converse "$PROGRAMS/vanishing" "${route%:*}"
    if take_away "${route#*:}"; then
      attach
      tell show
      assert_gone "${route#*:}" "$(texts)"
    fi
    hang_up
  done
}

test_a_child_may_lack_what_its_parent_has() {
  start_probed
  converse traced "$PROGRAMS/vanishing" executable
  tell show
  tell show_in_fork_without_it
  assert_eq '"text" (fault)' "$(texts)"
  hang_up
}

test_unmapping_waits_for_a_fetch_on_another_thread() {
  start_probed
  converse traced "$PROGRAMS/vanishing" executable
  tell race
  hang_up
  assert_that "$(hits_of show) + $(stat_of lost_events) >= 256"
}

# The filter kills on process_vm_readv, so whatever is shown was loaded directly.
check_stays_direct() {
  put trace ''
  tell forbid_reading
  tell show
  tell show_in_threads
  assert_eq '"text"'"$(printf ' "stack"%.0s' {1..10})" "$(texts)"
  hang_up
}

test_stacks_and_the_executable_stay_direct() {
  local where
  start_probed
  for where in executable main_stack thread_stack; do
    converse traced "$PROGRAMS/vanishing" "$where"
    check_stays_direct
    converse "$PROGRAMS/vanishing" "$where"
    attach
    check_stays_direct
  done
}

run_tests "$@"
