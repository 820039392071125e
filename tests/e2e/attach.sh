#!/bin/bash
# utracefs attach and detach, on processes in every state.
TIME_LIMIT=600
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"
# shellcheck source=tests/lib/attach.sh
. "$SOURCE_DIR/tests/lib/attach.sh"

# count_hits_through_attach [PID]: the changeling gives exact counts, and none after a detach.
count_hits_through_attach() {
  attach "$@"
  probe 'p:t/step step'
  tell call 7
  detach "$@"
  tell call 7
  assert_eq 7 "$(count_records step)"
}

# count_hits_of_work [PID]: likewise for a program whose function is work(), which then ends.
count_hits_of_work() {
  attach "$@"
  probe 'p:t/work work'
  tell call 7
  detach "$@"
  tell call 7
  assert_eq 7 "$(hits_of work)"
  hang_up
  remove_probes
}

test_a_running_process_is_traced_and_then_restored() {
  mount_tracefs
  converse "$PROGRAMS/changeling"
  tell descriptors
  local descriptors=$REPLY
  count_hits_through_attach
  assert_eq '' "$(changed_code "$PID" "$PROGRAMS/changeling")"
  tell descriptors
  assert_eq "$descriptors" "$REPLY"
  hang_up
}

test_a_second_attach_changes_nothing() {
  release_only
  mount_tracefs
  converse "$PROGRAMS/changeling"
  attach
  probe 'p:t/step step'
  attach 2>/dev/null || true
  tell call 3
  assert_eq '3 1' "$(count_records step) $(stat_of targets)"
  hang_up
}

test_blocked_calls_notice_nothing() {
  mount_tracefs
  local kind kinds=(epoll read pipe_write nanosleep sigtimedwait socket_waitall)
  ! is_sanitized || kinds=(pipe_write)
  for kind in "${kinds[@]}"; do
    converse "$PROGRAMS/blocked_call" "$kind"
    wait_until prints S status_of "$PID" State
    attach
    probe 'p:t/after after_the_call'
    detach
    attach
    wait_until prints S status_of "$PID" State
    hang_up
    assert_eq 1 "$(hits_of after)" "$kind"
    remove_probes
  done
}

test_a_process_busy_in_malloc_and_dlopen_is_attached_again_and_again() {
  local cycles=${ATTACH_CYCLES:-100} cycle footprint memory
  ! is_sanitized || cycles=6
  mount_tracefs
  converse "$PROGRAMS/plugin_host"
  define 'p:t/host plugin_host:host_work'
  put events/t/enable 1
  for ((cycle = 1; cycle <= cycles; cycle++)); do
    say churn
    attach
    tell host 3
    hear
    say churn
    detach
    tell host 3
    hear
    if ((cycle == 5)); then
      footprint="$(count_mappings "$PID") $(count_descriptors "$PID")"
      memory=$(status_of "$PID" RssAnon)
    fi
  done
  assert_eq $((3 * cycles)) "$(count_records host)"
  assert_eq "$footprint" "$(count_mappings "$PID") $(count_descriptors "$PID")"
  assert_that "$(status_of "$PID" RssAnon) <= $memory + 64" "KiB of private memory"
  hang_up
}

test_a_process_outlives_an_attach_that_is_killed() {
  release_only
  mount_tracefs
  local delay
  for delay in 10 15 20 25 30 40 50 70; do
    converse "$PROGRAMS/changeling"
    spawn "$UTRACEFS" attach "$MNT" "$PARTNER"
    sleep "0.0$delay"
    stop "$PID" KILL 2>/dev/null || true
    tell fork 3
    hang_up
  done
  wait_until prints 0 stat_of targets
}

test_a_process_in_a_chroot() {
  mkdir jail
  mount_tracefs
  converse "$PROGRAMS/changeling"
  tell chroot
  count_hits_through_attach
  hang_up
}

test_a_process_that_has_dropped_its_privileges() {
  release_only
  require_root
  mount_tracefs
  converse "$PROGRAMS/changeling"
  tell setuid
  count_hits_through_attach
  hang_up
}

test_a_process_whose_first_thread_has_exited() {
  mount_tracefs
  converse "$PROGRAMS/changeling"
  tell pthread_exit
  count_hits_through_attach
  hang_up
}

# Inside, the program's path is that of another file outside, and the agent's leads nowhere.
test_a_process_in_other_namespaces_is_probed_by_its_own_file() {
  mount_tracefs
  mkdir app
  cp "$PROGRAMS/doubler" app/server
  # shellcheck disable=SC2016
  converse unshare --mount --net --pid --fork --mount-proc --kill-child sh -c \
    'mount -t tmpfs tmpfs app && cp "$1" app/server && mount -t tmpfs tmpfs "$2" && exec app/server' \
    sh "$PROGRAMS/changeling" "$BUILD_DIR/lib"
  local inner
  inner=$(pgrep -P "$PID")
  count_hits_through_attach "$inner"
  assert_eq 7 "$(records_of "$inner" step)" "records with the pid that the daemon sees"
  attach "$inner"
  assert_fails . append kprobe_events 'p:t/namesake twice'
  hang_up
}

test_a_child_that_was_forked_in_a_signal_handler() {
  mount_tracefs
  converse "$PROGRAMS/dweller" handler
  tell pid
  count_hits_of_work "$REPLY"
}

test_a_process_that_lives_in_a_callback_or_a_coroutine() {
  release_only
  mount_tracefs
  for kind in qsort alternate coroutine; do
    converse "$PROGRAMS/dweller" "$kind"
    count_hits_of_work
  done
}

# build_answerer COMPILER...: a program that calls work() 7 times for "call 7". It then waits for the
# next command or, with an argument, keeps allocating until that comes.
build_answerer() {
  "$@" -w -O1 -g -xc -o program - <<<'
    int read(int, void*, unsigned long), write(int, const void*, unsigned long), ioctl(int, long, ...);
    void *malloc(unsigned long), free(void*), *volatile block;
    __attribute__((noinline)) long work(long n) { __asm__ volatile(""); return n * 1000003 + 7; }
    int main(int count, char** arguments) {
      char line[64];
      for (write(1, "ready\n", 6);; write(1, "0\n", 2)) {
        for (int waiting = count == 1; !waiting; ioctl(0, 0x541b, &waiting)) {
          for (volatile int i = 0; i < 100000; i += 1) if (i % 100 == 0) free(block = malloc(99));
        }
        if (read(0, line, sizeof line) <= 0 || line[0] == 113) return 0;
        for (int i = 0; i < 7; ++i) if (work(i) != i * 1000003 + 7) return 1;
      }
    }' || unavailable "$*"
}

check_sanitizers() {
  release_only
  require "$1"
  mount_tracefs
  for sanitizer in address thread undefined; do
    build_answerer "$1" "-fsanitize=$sanitizer"
    for mode in '' busy; do
      # Older sanitizers cannot start with some of the layouts that the kernel picks at random.
      converse setarch -R ./program ${mode:+"$mode"}
      count_hits_of_work
    done
  done
}

test_sanitized_programs_of_gcc() { check_sanitizers gcc; }
test_sanitized_programs_of_clang() { check_sanitizers clang-19; }

# check_glibc_of SUITE: with that suite's loader and libraries, without and with libpthread.
check_glibc_of() {
  release_only
  require_debian_package "$1" libc6
  local libraries
  libraries=$(dirname "$(find "$PACKAGE" -name libc.so.6)")
  mount_tracefs
  # Today's start-up code would ask for today's glibc.
  echo 'int main(); void exit(int); __attribute__((force_align_arg_pointer)) void _start(void) { exit(main(1)); }' >start.c
  for threads in '' "$libraries/libpthread.so.0"; do
    build_answerer gcc -nostdlib -fno-stack-protector start.c -Wl,--no-as-needed ${threads:+"$threads"} \
      "$libraries/libc.so.6" "-Wl,-rpath,$libraries,--dynamic-linker,$libraries/ld-linux-x86-64.so.2"
    converse ./program
    grep -qF "$libraries/libc" "/proc/$PID/maps"
    count_hits_of_work
  done
}

test_a_glibc_whose_dlopen_is_in_libdl() { check_glibc_of bullseye; }
test_a_newer_glibc() { check_glibc_of trixie; }

test_a_seccomp_filter_that_spares_our_calls_is_no_obstacle() {
  release_only
  require_root
  mount_tracefs
  converse "$PROGRAMS/changeling"
  tell die_on 169 # reboot
  count_hits_through_attach
  hang_up
}

# refused REGEX: attach says so, and the process has not changed.
refused() {
  local before
  before=$(<"/proc/$PID/maps")
  assert_fails "$1" attach
  assert_eq "$before" "$(<"/proc/$PID/maps")"
  assert_eq 0 "$(stat_of targets)"
}

test_a_seccomp_filter_that_would_kill_is_named() {
  mount_tracefs
  converse "$PROGRAMS/changeling"
  tell die_on 53 # socketpair
  refused 'seccomp filter'
  hang_up
}

test_a_call_that_fails_in_the_process_is_named() {
  require_root
  mount_tracefs
  converse "$PROGRAMS/changeling"
  tell fail_on 53
  assert_fails 'cannot make a socket' attach
  hang_up
}

# refused_program REGEX COMPILER...
refused_program() {
  mount_tracefs
  "${@:2}" -xc -o program - <<<'int read(), write();
    int main() { char c; write(1, "ready\n", 6); return read(0, &c, 1) != 1; }' ||
    unavailable "${*:2}"
  converse ./program
  refused "$1"
  hang_up
}

test_a_static_program_is_named() { refused_program 'statically linked' gcc -w -static; }
test_a_32_bit_program_is_named() { refused_program '32-bit' gcc -w -m32; }
test_another_libc_is_named() { refused_program musl musl-gcc -w; }

# Stands in for such a glibc with a library of its name that, like it, has errno but not 2.28's symbols.
test_a_glibc_before_2_28_is_named() {
  mount_tracefs
  gcc -shared -nostdlib -xc -o libc-2.27.so - <<<'void __errno_location(void) {}'
  gcc -nostdlib -fno-stack-protector -o program -xc - -xnone -Wl,--no-as-needed ./libc-2.27.so <<<'
    static void call(long number, long first, const char* bytes, long size) {
      __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(bytes), "d"(size) : "rcx", "r11");
    }
    void _start(void) { static char c; call(1, 1, "ready\n", 6); call(0, 0, &c, 1); call(60, 0, 0, 0); }'
  converse ./program
  refused 'glibc is older than 2\.28'
  hang_up
}

# Stands in for a shadow stack with the line that the kernel would show for one.
test_a_status_that_shows_a_shadow_stack_is_named() {
  mount_tracefs
  converse "$PROGRAMS/changeling"
  { grep -v ^x86_Thread_features "/proc/$PID/status" && printf 'x86_Thread_features:\tshstk \n'; } >status
  mount --bind status "/proc/$PID/status"
  refused 'uses a shadow stack'
  umount "/proc/$PID/status"
  hang_up
}

test_a_stopped_process_is_named_and_stays_stopped() {
  mount_tracefs
  converse "$PROGRAMS/changeling"
  freeze "$PID"
  refused 'is stopped'
  assert_eq T "$(status_of "$PID" State)"
  kill -CONT "$PID"
  hang_up
}

test_a_debugger_is_named() {
  require strace
  mount_tracefs
  converse "$PROGRAMS/changeling"
  spawn strace -qq -o /dev/null -p "$PARTNER"
  local tracer=$PID
  PID=$PARTNER
  wait_until prints "$tracer" status_of "$PID" TracerPid
  refused "debugger.*strace \(pid $tracer\)"
  hang_up
}

test_the_daemon_is_not_its_own_target() {
  mount_tracefs
  assert_fails 'cannot trace itself' attach "$DAEMON"
}

test_no_room_near_the_code_is_named() {
  mount_tracefs
  converse "$PROGRAMS/hemmed_in"
  attach
  define 'p:t/enclosed enclosed'
  assert_fails . put events/t/enclosed/enable 1
  assert_match 'within 2 Gi?B' "$(cat "$MNT/error_log" "$MNT/utracefs/list")"
  tell call 3
  hang_up
}

test_a_hook_that_cannot_go_in_holds_nobody_up() {
  mount_tracefs
  converse "$PROGRAMS/plugin_host"
  local base libc offset
  read -r base libc < <(awk '$6 ~ /libc\.so/ { sub(/-.*/, "", $1); print $1, $6; exit }' "/proc/$PID/maps")
  offset=$(nm -D "$libc" | awk '$3 ~ /^mlockall@/ { print $1 }')
  # As a debugger's breakpoints would. The program never calls it.
  printf '\xcc%.0s' {1..12} | dd "of=/proc/$PID/mem" bs=12 "seek=$((16#$base + 16#$offset))" \
    oflag=seek_bytes conv=notrunc status=none || skip "this kernel lets nobody write to code"
  timeout 30 "$UTRACEFS" attach "$MNT" "$PID"
  probe 'p:t/host plugin_host:host_work'
  tell open 1
  tell host 3
  assert_eq 3 "$(count_records host)"
  hang_up
}

test_attach_never_patches_a_library_that_has_just_been_replaced() {
  mount_tracefs
  probe 'p:t/work libplugin_first:plugin_work'
  converse "$PROGRAMS/plugin_host"
  say churn
  for _ in $(seq "$(is_sanitized && echo 5 || echo 60)"); do
    attach
    detach
  done
  tell 'host 1'
  hear
  hang_up
}

run_tests "$@"
