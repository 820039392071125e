#!/bin/bash
# A target does not wait for a daemon that is stopped, and what it misses is reported afterwards.
# shellcheck disable=SC2016 # the traced shells expand their own commands
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"
# shellcheck source=tests/lib/children.sh
. "$SOURCE_DIR/tests/lib/children.sh"

# Were each to wait for even a second, the script would outlast `hear`.
COMMANDS=100
SCRIPT='echo ready; while read -r word && [ "$word" != quit ]; do
  i=0; while [ $((i += 1)) -le "$word" ]; do /bin/true || exit; done; echo over; done'

# check_script COMMAND...: it is a shell, to which the script is added.
check_script() {
  mount_tracefs
  converse traced "$@" -c "$SCRIPT"
  probe 'p:t/exit libc:exit'
  freeze "$DAEMON"
  tell "$COMMANDS"
  kill -CONT "$DAEMON"
  has_counted() { (($(stat_of untraced_children) >= COMMANDS)); }
  wait_until has_counted
  assert_match '\(/bin/true\) is not traced: the daemon was stopped' "$(<"$MNT/error_log")"
  tell 3
  assert_eq 3 "$(count_records exit)"
  hang_up
}

test_a_script_that_uses_vfork() { check_script dash; }
test_a_script_that_uses_fork() { check_script bash; }
test_a_script_that_cannot_see_the_daemon() { check_script unshare --pid --fork --mount-proc dash; }

test_a_library_is_named_and_gets_its_probes_later() {
  mount_tracefs
  converse traced "$PROGRAMS/plugin_host"
  probe 'p:t/first libplugin_first:plugin_work'
  freeze "$DAEMON"
  for _ in $(seq "$COMMANDS"); do
    say open 1
    say close
  done
  say open 1
  for _ in $(seq $((2 * COMMANDS + 1))); do hear; done
  kill -CONT "$DAEMON"
  assert_named $((COMMANDS + 1)) '\(.*libplugin_first.so\) loaded this library while the daemon was stopped'
  wait_until grep -q armed "$MNT/utracefs/list"
  tell call 2
  assert_eq 2 "$(count_records first)"
  hang_up
}

test_the_children_of_a_child_that_was_missed_are_traced() {
  mount_tracefs
  converse traced bash -c 'echo ready; read -r; (echo forked; read -r; (cd /); echo over); read -r'
  probe 'p:t/chdir libc:chdir'
  freeze "$DAEMON"
  tell fork
  kill -CONT "$DAEMON"
  wait_until prints 1 stat_of untraced_children
  tell fork
  assert_eq 1 "$(count_records chdir)"
  hang_up
}

test_a_script_is_unharmed_by_a_daemon_that_keeps_stopping() {
  mount_tracefs
  converse traced bash -c "$SCRIPT"
  define 'p:c/ libc:str*' 'p:t/exit libc:exit'
  put events/enable 1 2>/dev/null || true
  say "$COMMANDS"
  until read -r -t 0 -u "$FROM_PARTNER"; do
    kill -STOP "$DAEMON"
    sleep 0.003
    kill -CONT "$DAEMON"
    sleep 0.003
  done
  hear
  is_accounted() { (($(hits_of exit) + $(stat_of untraced_children) >= COMMANDS)); }
  wait_until is_accounted
  hang_up
}

run_tests "$@"
