#!/bin/bash
# Each hit is recorded under the id of the task that made it, however that task was made.
# shellcheck disable=SC2016
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

readonly WORK='p:t/work bare_tasks:work id=%di:s32'

start_probed() {
  mount_tracefs
  put buffer_size_kb 4096
  probe "$WORK" 'r:t/done bare_tasks:work id=$arg1:s32'
}

# The id in each record's first column.
ids() { records work | sed -E 's/^.*-([0-9]+) +\[.*/\1/'; }
count_of() { records "$1" | grep -cE -- "-$2 +\[.* id=$2$" || true; }

# assert_both_traced CHILD: it and its parent each have 5,000 entries and returns of their own.
assert_both_traced() {
  assert_eq '5000 5000 5000 5000' \
    "$(count_of work "$1") $(count_of 'done' "$1") $(count_of work "$PID") $(count_of 'done' "$PID")"
  assert_eq 0 "$(stat_of dropped_targets)"
}

test_tasks_that_share_memory_have_their_own_ids() {
  local kind
  start_probed
  for kind in process thread thread_without_storage process_without_storage; do
    put trace ''
    converse traced "$PROGRAMS/bare_tasks"
    tell "$kind 5000"
    assert_both_traced "$REPLY"
    hang_up
  done
}

test_such_a_task_may_be_older_than_an_attach() {
  start_probed
  converse "$PROGRAMS/bare_tasks"
  tell 'prepare 5000'
  "$UTRACEFS" attach "$MNT" "$PID"
  tell 'join 5000'
  assert_both_traced "$REPLY"
  hang_up
}

test_a_task_that_cannot_be_asked_its_id_is_counted_and_named() {
  mount_tracefs
  probe "$WORK"
  converse traced "$PROGRAMS/bare_tasks"
  tell no_gettid
  tell 'process 1000'
  assert_eq '1000 1000' "$(ids | grep -cx "$PID") $(stat_of lost_events)"
  wait_until grep -q 'bare clone' "$MNT/error_log"
  hang_up
}

test_a_thread_may_set_its_own_thread_pointer() {
  mount_tracefs
  probe "$WORK"
  converse traced "$PROGRAMS/bare_tasks"
  tell set_thread_pointer
  ((REPLY == 0)) || skip 'this processor or kernel does not let it'
  assert_eq '3 0' "$(count_of work "$PID") $(stat_of lost_events)"
  tell no_gettid
  tell set_thread_pointer
  assert_eq '5 1' "$(ids | grep -cx "$PID") $(stat_of lost_events)"
  hang_up
}

test_a_child_of_a_bare_fork_gets_probes_that_come_later() {
  local kind child
  mount_tracefs
  for kind in fork_by_number fork_without_handlers fork_on_new_stack; do
    converse traced "$PROGRAMS/bare_tasks"
    tell "$kind 3"
    child=$REPLY
    wait_until is_target "$child"
    probe "$WORK"
    tell release
    assert_eq 3 "$(count_of work "$child")" "$kind"
    hang_up
    remove_probes
  done
}

test_children_in_another_pid_namespace_have_our_ids() {
  start_probed
  converse traced unshare --pid --fork "$PROGRAMS/bare_tasks"
  tell 'vfork 20'
  tell 'process 1'
  tell 'thread 1'
  assert_eq 23 "$(ids | sort -u | wc -l)"
  assert_eq 0 "$(records work | grep -cE -- '-([0-9]+) +\[.* id=\1$' || true)" "ids of the namespace"
  hang_up
}

test_a_vfork_child_may_start_a_pid_namespace() {
  start_probed
  converse traced "$PROGRAMS/bare_tasks"
  tell new_pid_namespace
  tell 'vfork 1'
  assert_eq "$REPLY" "$(ids)"
  hang_up
}

run_tests "$@"
