#!/bin/bash
# A command that is refused for a byte that its writer cannot see has a message that names it.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

send() { printf %b "$2" >text && cat text >>"$MNT/$1"; }

# refuses FILE TEXT MESSAGE
refuses() {
  : >"$MNT/error_log"
  assert_fails . send "$1" "$2"
  assert_match "utracefs: error: The command has $3" "$(<"$MNT/error_log")"
}

test_every_file_of_definitions_names_a_mark_and_a_nul() {
  mount_tracefs
  local file
  for file in {kprobe,uprobe,dynamic,synthetic}_events utracefs/{local,static}_events; do
    refuses "$file" '\xef\xbb\xbfp:t/e libc:malloc\r\n' 'a byte-order mark \(\\xef\\xbb\\xbf\)'
    refuses "$file" '\xff\xfep\0:\0e\0\n\0' 'the byte-order mark of UTF-16'
    refuses "$file" 'p:t/e libc:malloc\0\n' 'a NUL byte \(\\x00\)'
  done
}

test_a_probe_does_not_wait_for_a_symbol_that_only_looks_right() {
  mount_tracefs
  refuses kprobe_events 'p:t/e libc:malloc\xc2\xa0size=%di\n' 'a no-break space \(\\xc2\\xa0\)'
  refuses kprobe_events 'p:t/e libc:\e[31mmalloc\e[m\n' 'an escape character'
  refuses kprobe_events 'p:t/e libc:malloc\xe2\x80\x8b\n' 'a zero-width character'
  refuses kprobe_events 'p:t/a libc:malloc\rp:t/b libc:free\r' 'a carriage return'
  assert_eq '' "$(<"$MNT/kprobe_events")"
}

test_filters_triggers_and_set_event_name_them_too() {
  mount_tracefs
  define 'p:t/e libc:malloc size=%di'
  refuses events/t/e/filter 'size >\xc2\xa01\n' 'a no-break space'
  refuses events/t/e/filter 'comm == \xe2\x80\x9csh\xe2\x80\x9d\n' 'a typographic quote'
  refuses events/t/e/trigger '\xef\xbb\xbftraceoff\n' 'a byte-order mark'
  refuses set_event '\xef\xbb\xbft:e\n' 'a byte-order mark'
}

test_letters_and_windows_line_ends_are_not_blamed() {
  mount_tracefs
  send kprobe_events 'p:t/e libc:malloc\r\n'
  assert_fails . send uprobe_events 'p:t/f /no/voil\xc3\xa0:0x10\r\n'
  assert_no_match 'The command has' "$(<"$MNT/error_log")"
}

run_tests "$@"
