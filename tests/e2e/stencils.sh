#!/bin/bash
# The processes that run one program, one after the other, share their first batch of patches.
# shellcheck disable=SC2016 # $arg1 and $retval are for the daemon
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"
# shellcheck source=tests/lib/children.sh
. "$SOURCE_DIR/tests/lib/children.sh"

# run_often TIMES PROGRAM: each run has new addresses, and works as it does untraced.
run_often() {
  assert_eq "$1" "$(traced sh -c "for _ in \$(seq $1); do $2; done" | grep -cx ran)"
}

test_each_process_has_exact_records() {
  require gcc
  mount_tracefs
  build worker gcc </dev/null
  start_traced sleep 1000
  wait_until prints 1 stat_of targets
  probe 'p:t/work worker:work n=$arg1:u8' 'r:t/worked worker:work n=$retval:u32' 'p:all/ libc:*'
  run_often 20 ./worker
  assert_eq '60 60' "$(hits_of work) $(hits_of worked)"
  assert_eq '20 20' "$(records work | grep -c 'n=2$') $(records worked | grep -c 'n=2000006$')"
  assert_that "$(stat_of stencil_starts) >= 19"
  assert_none_named
}

test_a_change_to_the_probes_reaches_the_next_process() {
  require gcc
  mount_tracefs
  build worker gcc </dev/null
  probe 'p:t/work worker:work'
  run_often 3 ./worker
  probe 'p:t/main worker:main'
  run_often 3 ./worker
  put events/t/work/enable 0
  run_often 3 ./worker
  assert_eq '18 6' "$(hits_of work) $(hits_of main)"
}

# The loader writes an address into this program's code, next to the probe.
test_code_that_differs_from_the_file_is_kept() {
  require gcc
  mount_tracefs
  build worker gcc -Wl,-z,notext <<'END'
long answer = 42;
__attribute__((constructor)) static void check(void) {
  long* address;
  __asm__("movabs $answer, %0" : "=r"(address));
  if (*address != 42) __builtin_trap();
}
END
  probe 'p:t/work worker:work'
  run_often 5 ./worker
  assert_eq 15 "$(hits_of work)"
}

# The same in a program that is large enough to patch itself. It follows one that has code of the
# same size, and whose pages are the file's.
test_a_forecast_drops_no_page_that_differs_from_the_file() {
  require gcc
  mount_tracefs
  {
    seq -f '__attribute__((aligned(4096))) long page_%g(long n) { return n * n + 77; }' 40
    cat <<'END'
long answer = 42;
__attribute__((constructor)) static void check(void) {
  long* address;
  __asm__(LOAD : "=r"(address));
  if (*address != 42) __builtin_trap();
}
END
  } >pages.c
  build plain gcc '-DLOAD="lea answer(%%rip), %0"' <pages.c
  build worker gcc '-DLOAD="movabs $answer, %0"' -Wl,-z,notext <pages.c
  local page
  for page in {1..40}; do define "p:t/page plain:page_$page"; done
  probe 'p:t/work worker:work'
  put events/t/page/enable 1
  run_often 5 './plain >/dev/null && ./worker'
  assert_eq 15 "$(hits_of work)"
  assert_that "$(stat_of stencil_starts) >= 4"
}

# What is mapped of libc: its code's rights, and "ac" if it has been writable.
LIBC_CODE='awk "/ r.xp .*libc.so/ { printf \"%s \", \$2; found = 1 }
  found && /^VmFlags/ { print / ac / ? \"ac\" : \"-\"; found = 0 }" /proc/self/smaps'

test_with_many_patches_a_program_writes_its_own_and_keeps_its_mappings() {
  grep -q '^Seccomp:.0' /proc/self/status || skip "under a seccomp filter the daemon writes them"
  require gcc
  mount_tracefs
  start_traced sleep 1000
  wait_until prints 1 stat_of targets
  probe 'p:t/one libc:getppid'
  assert_eq 'r-xp -' "$(traced sh -c "for _ in 1 2 3; do $LIBC_CODE; done" | sort -u)"
  probe 'p:all/ libc:*'
  # An agent that gets no processor in time leaves it to the daemon, but opens its code all the same.
  assert_eq 'r-xp ac' "$(traced sh -c "for _ in 1 2 3; do $LIBC_CODE; done" | tail -n 1)"
  assert_none_named
}

test_what_a_program_has_written_itself_is_restored() {
  mount_tracefs
  start_traced sleep 1000
  wait_until prints 1 stat_of targets
  probe 'p:all/ libc:*'
  traced sleep 0
  start_traced sleep 1000
  local second=$PID range offset path
  wait_until prints 2 stat_of targets
  wait_until grep -q nanosleep "/proc/$second/wchan"
  read -r range _ offset _ _ path < <(grep 'r-xp.*libc.so' "/proc/$second/maps")
  local start=$((16#${range%-*})) size=$((16#${range#*-} - 16#${range%-*}))
  changed_bytes() {
    dd if="/proc/$second/mem" iflag=skip_bytes,count_bytes skip="$start" count="$size" bs=1M status=none |
      { cmp -l -n "$size" -i "0:$((16#$offset))" - "$path" || true; } | wc -l
  }
  local patched
  patched=$(changed_bytes)
  assert_that "$(stat_of stencil_starts) >= 1 && $patched > 5000"
  remove_probes
  synchronize
  assert_eq 0 "$(stat_of armed_sites)"
  # Hooks and relays stay.
  assert_that "$(changed_bytes) < $patched - 4000"
}

test_a_program_that_may_not_make_its_code_writable_gets_every_probe() {
  require gcc
  mount_tracefs
  build worker gcc </dev/null
  gcc -x c -o strict - <<'END'
#include <sys/prctl.h>
#include <unistd.h>
enum { kSetMemoryDenyWriteExecute = 65, kRefuseExecGain = 1 };
int main(int count, char** words) {
  if (prctl(kSetMemoryDenyWriteExecute, kRefuseExecGain, 0, 0, 0) != 0) return 1;
  execv(words[1], words + 1);
}
END
  ./strict ./worker >/dev/null || skip "this kernel has no PR_SET_MDWE"
  start_traced sleep 1000
  wait_until prints 1 stat_of targets
  probe 'p:t/start libc:__libc_start_main' 'p:all/ libc:*'
  run_often 5 './strict ./worker'
  assert_that "$(hits_of start) >= 11 && $(stat_of stencil_starts) >= 8"
  assert_none_named
}

test_probes_change_while_programs_patch_themselves() {
  require gcc
  mount_tracefs
  build worker gcc </dev/null
  start_traced sleep 1000
  wait_until prints 1 stat_of targets
  probe 'p:t/work worker:work' 'p:t/other worker:main' 'p:all/ libc:*'
  spawn run_often 50 ./worker
  until has_ended "$PID"; do
    put events/t/other/enable 0
    synchronize
    put events/t/other/enable 1
  done
  finish
  assert_eq 150 "$(hits_of work)"
  assert_none_named
}

run_tests "$@"
