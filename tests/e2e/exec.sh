#!/bin/bash
# A program that a target starts runs as it would untraced, and is traced or named.
# shellcheck disable=SC2016 # the traced shells expand their own commands
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"
# shellcheck source=tests/lib/attach.sh
. "$SOURCE_DIR/tests/lib/attach.sh"
# shellcheck source=tests/lib/children.sh
. "$SOURCE_DIR/tests/lib/children.sh"

EXECER=$PROGRAMS/execer

# traced_unchanged HITS COMMAND...: it leads to so many runs of execer, each of them traced.
traced_unchanged() {
  : >"$MNT/trace"
  assert_unchanged "${@:2}"
  assert_eq "$1" "$(count_records arrived)" "records of ${*:2}"
}

test_a_program_is_traced_and_sees_only_the_environment_that_it_was_given() {
  mount_tracefs
  probe 'p:t/arrived execer:arrived'
  traced_unchanged 1 env -i "$EXECER"
  traced_unchanged 1 env -i A=1 LD_PRELOAD=libm.so.6 B=2 "$EXECER"
  traced_unchanged 2 env -i sh -c "$EXECER; env -i C=3 sh -c $EXECER"
  printf '#!/bin/sh -e\nexec %s\n' "$EXECER" | install /dev/stdin script
  traced_unchanged 1 env -i ./script
  local way
  for way in null spawn descriptor path_descriptor; do
    traced_unchanged 1 "$EXECER" "$way" "$EXECER"
  done
  traced_unchanged 5 "$EXECER" many "$EXECER"
  assert_eq A=1 "$(traced env -i A=1 cat /proc/self/environ | tr -d '\0')"
  assert_none_named
}

test_a_scripts_own_preload_is_loaded_too() {
  mount_tracefs
  probe 'p:t/write libc:write'
  assert_match 'libm\.so\.6' "$(traced sh -c 'LD_PRELOAD=libm.so.6 grep libm /proc/self/maps')"
  assert_match '^ *grep-' "$(records write)"
}

test_the_programs_of_an_attached_process_are_traced() {
  mount_tracefs
  converse sh -c 'echo ready; read -r _; "$0" >/dev/null; env >seen; echo over; read -r _' "$EXECER"
  attach
  probe 'p:t/arrived execer:arrived'
  tell go
  assert_eq 1 "$(count_records arrived)"
  assert_no_match 'utracefs-agent|UTRACEFS_AP' "$(<seen)"
  assert_none_named
  hang_up
}

test_an_inner_run_keeps_its_own_mount() {
  mount_tracefs
  mkdir inner
  spawn "$UTRACEFS" mount -f inner
  wait_until test -e inner/trace
  MNT=inner probe 'p:t/arrived execer:arrived'
  traced "$UTRACEFS" run inner -- env -i "$EXECER"
  assert_eq 1 "$(MNT=inner count_records arrived)"
}

test_programs_that_cannot_take_the_agent_are_named_once_and_always_counted() {
  require gcc musl-gcc
  mount_tracefs
  build narrow gcc -m32 </dev/null
  build musl musl-gcc </dev/null
  build static gcc -static </dev/null
  printf '#! %s/narrow\n' "$TMP" | install /dev/stdin script
  assert_unchanged sh -c 'for _ in $(seq 200); do ./static; done'
  assert_named 200 '\(./static\) is not traced: it is statically linked'
  assert_unchanged bash -c './narrow; ./narrow; :'
  assert_named 202 '\(./narrow\) .*32-bit'
  assert_unchanged env ./script
  assert_named 203 '\(./script\) .*32-bit'
  assert_unchanged env -i ./musl
  assert_named 204 '\(./musl\) .*not glibc'
}

test_a_note_shows_while_the_parent_lives() {
  require gcc
  mount_tracefs
  gcc -static -xc -o static - <<<'int main() { return 0; }'
  converse traced "$PROGRAMS/spawner" ./static
  tell other 2
  assert_named 2 '\(./static\) '
  hang_up
}

test_the_children_of_a_static_program_are_traced_or_name_themselves() {
  require gcc musl-gcc
  mount_tracefs
  probe 'p:t/arrived execer:arrived'
  gcc -static -include unistd.h -xc -o static - <<<'int main(int n, char** v) { execv(v[1], v + 1); }'
  build musl musl-gcc </dev/null
  traced env ./static "$EXECER" >/dev/null
  assert_eq 1 "$(count_records arrived)"
  assert_named 1 '\(./static\) '
  assert_unchanged env ./static ./musl
  assert_named 3 '\(./musl\) .*not glibc'
}

test_a_setuid_program_is_named() {
  require_root
  mount_tracefs
  mkdir setuid
  mount -t tmpfs -o suid tmpfs setuid
  install -o nobody -m 4755 /usr/bin/id setuid
  assert_unchanged env setuid/id -u
  assert_named 1 '\(setuid/id\) .*setuid'
  assert_unchanged setpriv --no-new-privs setuid/id -u
  assert_eq 1 "$(stat_of untraced_children)"
}

test_an_agent_that_is_out_of_reach_is_left_out() {
  mount_tracefs
  install -m 755 "$(command -v mount)" . # not setuid, which would be named too
  assert_unchanged unshare --mount sh -c './mount -t tmpfs tmpfs "$0" && /bin/echo ran' "$BUILD_DIR/lib"
  assert_named 1 '\(/bin/echo\) .*cannot preload the agent'
}

test_an_agent_that_the_new_user_cannot_read_is_left_out() {
  allow_ordinary_user
  chmod 700 "$TMP/user/lib"
  mount_tracefs
  assert_unchanged "${AS_USER[@]}" /bin/echo ran
  assert_named 1 '\(/bin/echo\) .*cannot preload the agent'
}

test_another_network_namespace_is_named_also_after_the_parent_has_gone() {
  mount_tracefs
  assert_unchanged unshare --net /bin/echo ran
  assert_named 1 '\(/bin/echo\) .*network namespace'

  converse traced "$PROGRAMS/changeling"
  tell unshare_network
  tell daemonize
  STARTED+=("$REPLY")
  wait_until prints 0 stat_of targets
  tell fork 1
  assert_named 4 '\(.*changeling\) .*network namespace'
  hang_up
}

test_an_exec_under_a_filter_is_named() {
  require gcc
  mount_tracefs
  build narrow gcc -m32 </dev/null
  assert_unchanged "$EXECER" filter ./narrow
  assert_named 1 '\(./narrow\) .*seccomp filter'
}

test_a_full_environment_leaves_the_agent_out() {
  mount_tracefs
  assert_unchanged "$EXECER" no_room /bin/true
  assert_named 1 '\(/bin/true\) .*no room'
}

test_a_failed_exec_has_its_own_errno_and_reports_nothing() {
  require gcc
  mount_tracefs
  build static gcc -static </dev/null
  build orphan gcc -Wl,--dynamic-linker=/no/such/loader </dev/null
  echo 'echo ran' | install /dev/stdin no_first_line
  printf '#!%s/loop\n' "$TMP" | install /dev/stdin loop
  mkfifo -m 755 fifo
  traced "$EXECER" bad_pointers ./static
  traced "$EXECER" bad_pointers "$EXECER"
  traced "$EXECER" busy ./static
  local program
  for program in ./absent ./orphan ./no_first_line ./loop ./fifo . /etc/passwd; do
    assert_unchanged env -i "$program"
  done
  assert_none_named
}

test_ldd_does_not_list_the_agent() {
  mount_tracefs
  assert_eq "$(ldd /bin/true | wc -l)" "$(traced ldd /bin/true | wc -l)"
}

test_bare_forks_and_clones_get_later_probes() {
  require gcc
  mount_tracefs
  local how
  probe 'p:t/idle libc:getpid'
  for how in 'syscall(SYS_fork)' 'syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)'; do
    build app gcc -include unistd.h -include sys/syscall.h -include sys/wait.h <<<"
      __attribute__((constructor)) void split(void) {
        if ($how != 0) _exit(wait(0) < 0);
        if (write(1, \"ready\n\", 6) > 0) getchar();
      }"
    converse traced ./app
    probe 'p:w/work app:work'
    tell go
    assert_eq 3 "$(hits_of work)" "$how"
    finish
    put events/w/enable 0
    append kprobe_events '-:w/work'
  done
  assert_none_named
}

run_tests "$@"
