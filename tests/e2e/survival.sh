#!/bin/bash
# Either side may die or misbehave, and only the owner gets in.
TIME_LIMIT=600
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"
# shellcheck source=tests/lib/attach.sh
. "$SOURCE_DIR/tests/lib/attach.sh"

LIBC=$(realpath "$(ldd /bin/sh | awk '$1 == "libc.so.6" { print $3 }')")

arm_thousands() {
  define 'p:c/ libc:*'
  put events/c/enable 1 2>/dev/null || true
  assert_that "$(stat_of armed_sites) >= 1500"
}

test_sigterm_restores_thousands_of_probes() {
  mount_tracefs
  converse traced "$PROGRAMS/changeling"
  arm_thousands
  probe 'r:t/step step'
  assert_that "$(changed_instructions "$PID" "$LIBC" | wc -l) >= 3000"
  unmount_tracefs
  assert_eq '' "$(changed_instructions "$PID" "$LIBC" | head)"
  assert_eq '' "$(changed_instructions "$PID" "$PROGRAMS/changeling")"
  tell fork 3
  hang_up
}

test_unmounting_restores_the_code() {
  mount_tracefs
  converse traced "$PROGRAMS/doubler"
  probe 'p:t/twice twice'
  umount "$MNT"
  wait_until has_ended "$DAEMON"
  tell intact
  assert_eq 1 "$REPLY"
  hang_up
}

toggle_until_the_daemon_dies() {
  while put events/enable 1 && put events/enable 0 && synchronize; do :; done 2>/dev/null
}

test_a_target_outlives_sigkill_amid_patches_and_is_adopted() {
  converse "$PROGRAMS/short_instructions"
  local round rounds=5
  ! is_sanitized || rounds=1
  for ((round = 1; round <= rounds; round++)); do
    mount_tracefs
    attach "$PARTNER"
    define 'p:w/ window_?? n=%di:s32'
    put events/w/filter 'n == -1'
    put events/w/enable 1
    tell call 1
    assert_eq 64 "$(count_records)" "round $round"
    define 'r:r/ window_?0' 'p:c/ libc:pthread_*'
    spawn toggle_until_the_daemon_dies
    sleep "0.0$((RANDOM % 90 + 10))"
    kill_daemon
    reap "$PID"
    tell call 10
  done
  mount_tracefs
  attach "$PARTNER"
  synchronize
  assert_eq '' "$(changed_instructions "$PARTNER" "$PROGRAMS/short_instructions")"
  hang_up
}

test_a_target_that_waits_under_return_probes_is_adopted() {
  release_only
  mount_tracefs
  converse traced "$PROGRAMS/changeling"
  probe 'r:t/refill libc:_IO_file_underflow'
  tell call 1
  wait_until prints S status_of "$PID" State
  kill_daemon
  mount_tracefs
  attach
  probe 'p:t/step step'
  tell call 2
  assert_eq 2 "$(count_records step)"
  hang_up
}

test_forks_and_plugins_do_not_wait_for_a_dead_daemon() {
  release_only
  mount_tracefs
  converse traced "$PROGRAMS/plugin_host"
  probe 'p:t/first libplugin_first:plugin_work'
  kill_daemon
  for _ in {1..50}; do
    tell open 1
    tell close
  done
  hang_up

  mount_tracefs
  converse traced "$PROGRAMS/spawner"
  probe 'p:t/child in_child' 'r:t/background background'
  kill_daemon
  tell fork 50
  tell exec 50
  hang_up
}

test_a_target_that_scribbles_over_its_shared_memory_is_dropped() {
  mount_tracefs
  converse traced "$PROGRAMS/scribbler"
  probe 'p:t/victim victim' 'r:t/back victim'
  tell call 1
  tell scribble 1
  assert_that "$REPLY >= 1"
  tell call 2
  wait_until prints 1 stat_of dropped_targets
  wait_until prints 0 stat_of targets
  assert_match "$PID.*shared memory" "$(<"$MNT/error_log")"
  tell call 3
  hang_up

  converse traced "$PROGRAMS/scribbler"
  : >"$MNT/trace"
  tell call 4
  assert_eq 1 "$(count_records victim)"
  hang_up
}

test_shared_memory_cannot_be_shrunk() {
  release_only
  require_root
  mount_tracefs
  converse traced "$PROGRAMS/scribbler"
  probe 'p:t/victim victim'
  tell shrink
  assert_eq 0 "$REPLY"
  tell call 1
  assert_eq 1 "$(count_records victim)"
  hang_up
}

test_a_target_never_sees_anothers_records() {
  release_only
  local secret=81985529216486895
  mount_tracefs
  converse traced "$PROGRAMS/scribbler"
  probe 'p:t/victim victim n=%di:s64'
  tell call "$secret"
  tell find "$secret"
  assert_that "$REPLY == 1" "its own record"
  converse traced "$PROGRAMS/scribbler"
  tell call 1
  tell find "$secret"
  assert_eq 0 "$REPLY"
  hang_up
}

test_another_user_is_refused() {
  allow_ordinary_user
  mount_tracefs
  assert_fails 'Permission denied' as_user cat "$MNT/trace"
  assert_fails 'no permission' as_user "$UTRACEFS" run "$MNT" -- true

  # Anyone can list the socket's name, but not the secret that follows it in the address.
  local name rest agent
  IFS=: read -r name _ rest < <(traced printenv UTRACEFS_ADDRESS)
  agent=$(find "$TMP/user/lib" -name libutracefs-agent.so)
  wait_until prints 0 stat_of targets
  converse "${AS_USER[@]}" env "LD_PRELOAD=$agent" \
    "UTRACEFS_ADDRESS=$name:$(printf '%032d' 0):$rest" "$PROGRAMS/doubler"
  assert_eq 0 "$(stat_of targets)"
  assert_no_match memfd:utracefs- "$(<"/proc/$PID/maps")"
  hang_up
}

mount_as_user() {
  "${AS_USER[@]}" "$UTRACEFS" mount -f "$MNT" >>"$TMP/daemon.log" 2>&1 &
  DAEMON=$!
  wait_until as_user grep -sq . "$MNT/tracing_on"
}

put_as_user() { as_user tee -a "$MNT/$1" <<<"$2" >/dev/null; }

test_an_ordinary_user_does_it_all() {
  release_only
  require fusermount3
  if grep -sqv '^0' /proc/sys/kernel/yama/ptrace_scope; then skip "Yama forbids attaching"; fi
  allow_ordinary_user
  mount_as_user
  converse "${AS_USER[@]}" "$UTRACEFS" run "$MNT" -- "$PROGRAMS/spawner"
  put_as_user kprobe_events 'p:t/child in_child'
  put_as_user events/t/enable 1
  tell fork 2
  tell exec 2
  assert_eq 4 "$(as_user grep -c ' child: ' "$MNT/trace")"
  hang_up

  converse "${AS_USER[@]}" "$PROGRAMS/short_instructions"
  for _ in 1 2; do
    as_user "$UTRACEFS" attach "$MNT" "$PID"
    put_as_user kprobe_events 'p:w/window window_00 n=%di:s32'
    put_as_user events/w/window/filter 'n == -1'
    put_as_user events/w/enable 1
    tell call 3
    assert_eq 3 "$(as_user grep -c ' window: ' "$MNT/trace")"
    kill_daemon
    mount_as_user
  done
  as_user "$UTRACEFS" attach "$MNT" "$PID"
  as_user "$UTRACEFS" detach "$MNT" "$PID"
  assert_eq '' "$(changed_code "$PID" "$PROGRAMS/short_instructions")"
  hang_up

  converse "${AS_USER[@]}" "$PROGRAMS/changeling"
  tell die_on 169 # reboot
  assert_fails 'seccomp filter.*trust_seccomp' as_user "$UTRACEFS" attach "$MNT" "$PID"
  put_as_user utracefs/trust_seccomp 1
  as_user "$UTRACEFS" attach "$MNT" "$PID"
  hang_up

  converse "$PROGRAMS/doubler"
  assert_fails 'another user' as_user "$UTRACEFS" attach "$MNT" "$PID"
  hang_up
  as_user fusermount3 -u "$MNT"
  wait_until has_ended "$DAEMON"
}

run_tests "$@"
