#!/bin/bash
# Functions are found by the names that users know, in the file that is really mapped.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

# The program finds the library beside itself, so a test can alter its own copy first.
copy_programs() { cp "$PROGRAMS/names" "$PROGRAMS/libnames.so" .; }

start_names() {
  [[ -e names ]] || copy_programs
  [[ $DAEMON ]] || mount_tracefs
  converse traced ./names
}

# refused LINE REASON
refused() {
  assert_fails 'write error' append kprobe_events "$1"
  assert_match "$2" "$(tail -n 3 "$MNT/error_log")"
}

# expect_calls PLACE: entry and return probes there fire once for each call.
expect_calls() {
  probe "p:t/entry $1" "r:t/leave $1"
  tell 'call 7'
  assert_eq '7 7' "$(hits_of entry) $(hits_of leave)" "the hits at $1"
  remove_probes
}

# address_in_target NAME: where the unaltered library has it.
address_in_target() {
  local base value
  base=$(grep -m1 libnames "/proc/$PARTNER/maps" | cut -d- -f1)
  value=$(nm "$PROGRAMS/libnames.so" | awk -v name="$1" '$3 == name { print $1 }')
  printf '0x%x\n' $((0x$base + 0x$value))
}

test_an_ifunc_leads_to_the_implementation_in_use() {
  start_names
  expect_calls libnames:chosen
  expect_calls libnames:chosen_within
  # shellcheck disable=SC2016
  probe 'r:t/length libc:strlen n=$retval:u64' 'p:t/copy libc:memcpy n=%dx:u64'
  tell 'call 7'
  assert_eq 7 "$(records length | grep -c 'n=1234$')"
  assert_eq 7 "$(records copy | grep -c 'n=1234$')"
  hang_up
}

test_a_bare_name_is_the_default_version() {
  start_names
  probe 'p:t/bare versioned' 'p:t/old libnames:versioned@NAMES_1' 'p:t/new versioned@NAMES_2'
  tell 'call 7'
  tell 'old 3'
  assert_eq '7 3 7' "$(hits_of bare) $(hits_of old) $(hits_of new)"
  hang_up
}

test_two_static_functions_of_one_name_need_an_address() {
  copy_programs
  objcopy --redefine-sym first_twin=twin libnames.so
  objcopy --redefine-sym second_twin=twin libnames.so
  start_names
  refused 'p twin' 'not unique'
  local twins
  mapfile -t twins < <(awk '$3 == "twin" { print $1 }' "$MNT/utracefs/kallsyms")
  assert_eq 2 "${#twins[@]}"
  expect_calls "0x${twins[0]}"
  expect_calls "0x${twins[1]}"
  hang_up
}

test_cpp_names_work_mangled_and_demangled() {
  start_names
  expect_calls _ZN5names10overloadedEl
  expect_calls '"names::overloaded(char const*, long)"'
  expect_calls 'libnames:"names::Widget::resize"'
  expect_calls '"global_function"'
  refused 'p:t/either "names::overloaded"' 'overloaded\(long\).*overloaded\(char const\*, long\)'
  hang_up
}

test_an_address_works_in_a_stripped_file() {
  copy_programs
  strip libnames.so
  start_names
  refused 'p libnames:hidden' .
  expect_calls "$(address_in_target hidden)"
  hang_up
}

test_kallsyms_gives_stripped_code_no_neighbours_name() {
  copy_programs
  strip libnames.so
  start_names
  local hidden
  hidden=$(printf %016x "$(address_in_target hidden)")
  assert_match ' \? unknown$' "$({ cat "$MNT/utracefs/kallsyms" && echo "$hidden ~"; } | sort | grep -B1 '~$')"
  hang_up
}

split_debug_file() {
  copy_programs
  objcopy --only-keep-debug libnames.so libnames.debug
  objcopy --strip-all "$@" libnames.so
}

test_a_debug_file_is_found_by_its_link() {
  split_debug_file --add-gnu-debuglink=libnames.debug
  start_names
  expect_calls libnames:hidden
  hang_up
}

test_a_debug_file_is_found_by_build_id() {
  [[ -d /usr/lib/debug ]] || unavailable /usr/lib/debug
  split_debug_file
  mount -t tmpfs tmpfs /usr/lib/debug
  install -D libnames.debug \
    "/usr/lib/debug/.build-id/$(readelf -n libnames.so | sed -n 's|.*Build ID: \(..\)|\1/|p').debug"
  start_names
  umount -l /usr/lib/debug
  expect_calls libnames:hidden
  hang_up
}

test_a_debug_file_of_another_build_is_not_used() {
  split_debug_file --add-gnu-debuglink=libnames.debug
  objcopy --only-keep-debug --redefine-sym twice=hidden "$PROGRAMS/doubler" libnames.debug
  start_names
  refused 'p libnames:hidden' .
  hang_up
}

test_the_mapped_file_is_used_once_it_is_deleted_or_replaced() {
  start_names
  rm names libnames.so
  cp "$PROGRAMS/doubler" libnames.so
  expect_calls libnames:hidden
  refused 'p libnames:twice' .
  hang_up
}

# The namesake has the same code under other names, so only the mapped file may be believed.
test_a_namesake_is_never_used_on_attach() {
  copy_programs
  mount_tracefs
  converse ./names
  objcopy --redefine-sym hidden=namesake libnames.so other.so
  mv other.so libnames.so
  "$UTRACEFS" attach "$MNT" "$PID"
  if is_root; then
    refused 'p libnames:namesake' .
    expect_calls "$(address_in_target call_statics)"
  else
    # Only root can still open the old file. For others the probe waits for a module of that name.
    probe 'p:t/namesake libnames:namesake'
    assert_no_match ' armed ' "$(<"$MNT/utracefs/list")"
    assert_match 'no probes in .*libnames' "$(<"$MNT/error_log")"
  fi
  hang_up
}

run_tests "$@"
